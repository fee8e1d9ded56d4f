// Proof that the cases bite, and the command's reports and errors.
#include <filesystem>

#include "tests/conform/report.h"

namespace polydev::test {
namespace {

std::string Faulty(const std::string& fault) {
  UseSim(2);
  SetEnv("POLYDEV_SIM_MEMORY", fault == "truncates_size" ? "16GiB" : "256MiB");
  SetEnv("FAULTY_SIM", TreePath("lib/polydev/libpolydev_sim.so"));
  return WriteFile(TempFolder() + "/libpolydev_" + fault + ".so",
                   ReadFile(DataPath("tests/conform/libpolydev_faulty.so")));
}

struct Fault {
  std::string name;
  std::string caught_by;
  std::string hook;
  std::string happened;
};

class Faults : public testing::TestWithParam<Fault> {};

TEST_P(Faults, AreCaughtByTheirCase) {
  const auto& [name, caught_by, hook, happened] = GetParam();
  const Report report(
      {Faulty(name), "--filter", caught_by, "--timeout", name == "hangs" ? "2" : "60"});
  EXPECT_EQ(report.outcome.status, 1);
  ASSERT_EQ(report.With("failed"), caught_by + " ") << report.outcome.err;
  EXPECT_EQ(report.Of(caught_by, "hook"), hook);
  EXPECT_NE(report.Of(caught_by, "rule"), "");
  EXPECT_NE(report.Of(caught_by, "expected"), "");
  ExpectMentions(report.Of(caught_by, "happened"), {happened});
}

std::vector<Fault> AllFaults() {
  return {
      {"drops_tail", "copy.sizes", "copy", "1 byte is wrong"},
      {"overruns", "copy.sizes", "copy", "1 byte is wrong"},
      {"truncates_size", "huge.upload", "copy", "4096 bytes are wrong"},
      {"rounds_address", "copy.alignments", "copy", "bytes are wrong"},
      {"returns_early", "copy.blocking", "copy", "it is 0x"},
      {"device_copy_returns_early", "copy.blocking_on_device", "copy", "16 bytes are wrong"},
      {"memory_in_mebibytes", "alloc.described", "device_describe", "it is 256"},
      {"peer_skips_the_queue", "peer.order", "copy (peer)", "bytes are wrong"},
      {"query_blocks", "stream.query_does_not_block", "stream_query",
       "only when the held stream did"},
      {"skips_the_queue", "stream.order", "copy", "bytes are wrong"},
      {"crashes", "copy.sizes", "copy", "crashed with signal 11"},
      {"exits", "copy.sizes", "copy", "ended the process, with status 0"},
      {"crashes_in_init", "load", "init", "crashed with signal 6"},
      {"hangs", "event.outlives_stream", "stream_destroy", "hung, and was killed after 2 s"},
      {"per_thread_state", "thread.any", "mem_alloc", "11 (failed)"},
      {"shared_bounce_buffer", "thread.concurrent", "copy", "wrong"},
      {"wrong_device", "device.separate", "copy", "bytes are wrong"},
      {"overlaps", "alloc.disjoint", "mem_alloc", "bytes at 0x"},
      {"misaligns", "alloc.aligned", "mem_alloc", "010"},
      {"succeeds_when_full", "alloc.exhaustion", "mem_alloc", "0 (ok)"},
      {"leaks_memory", "leak.memory", "mem_free", "each of 3 rounds"},
      {"fills_first_byte", "fill.patterns", "fill", "wrong"},
      {"peer_does_nothing", "peer.copy", "copy (peer)", "bytes are wrong"},
      {"event_early", "event.query", "event_query", "4096 bytes are wrong"},
      {"timeout_is_success", "event.wait", "event_wait", "4096 bytes are wrong"},
      {"always_idle", "stream.query", "stream_query", "4096 bytes are wrong"},
      {"wait_does_nothing", "stream.wait", "stream_wait_event", "4096 bytes are wrong"},
      {"order_does_nothing", "stream.wait_order", "stream_wait_order", "4096 bytes are wrong"},
      {"order_takes_error", "stream.wait_order", "stream_wait_order", "6 (unavailable)"},
      {"wait_blocks_caller", "stream.wait_does_not_block", "stream_wait_event",
       "only when the held stream did"},
      {"ignores_timeout", "event.timeout", "event_wait", "only when the held stream did"},
      {"one_queue", "stream.independent", "copy", "only when the held stream did"},
      {"calls_at_once", "host_function.order", "call", "4096 bytes are wrong"},
      {"never_resumes", "stream.errors", "stream_resume", "6 (unavailable)"},
      {"microseconds", "timing.elapsed", "elapsed", "it gave "},
      {"odd_pages", "virtual_memory.page_size", "page_size", "3145728"},
      {"unmap_does_nothing", "virtual_memory.remap", "map", "it returned"},
      {"pages_not_shared", "virtual_memory.peer", "copy", "it returned"},
      {"leaks_pages", "leak.pages", "page_release", "each of 3 rounds"},
      {"short_seed", "random.values", "draw", "wrong"},
      {"ignores_origin", "random.origin", "draw", "wrong"},
      {"replay_does_nothing", "graph.replay", "launch (graph)", "wrong"},
      {"replay_skips_the_queue", "graph.order", "launch (graph)", "wrong"},
      {"leaks_events", "leak.events", "event_destroy", "each of 50 rounds"},
      {"leaks_streams", "leak.streams", "stream_destroy", "each of 3 rounds"},
  };
}
INSTANTIATE_TEST_SUITE_P(, Faults, testing::ValuesIn(AllFaults()),
                         [](const auto& fault) { return fault.param.name; });

TEST(Control, TheSamePluginWithoutAFaultPasses) {
  Report({Faulty("faultless")})
      .ExpectConforms({"alloc.exhaustion", "stream.errors", "peer.copy", "leak.streams"});
}

TEST(Reports, GoOnAfterAFailureAndAreWrittenAsTextAndAsJUnit) {
  const std::string junit = TempFolder() + "/results.xml";
  const Outcome outcome = Polydev(
      {"conform", Faulty("exits"), "--filter", "copy.s*,copy.flags,device.fork", "--junit", junit});
  EXPECT_EQ(outcome.status, 1);
  ExpectMentions(outcome.out, {"[ 3/4] FAILED  copy.sizes", "hook:      copy",
                               "rule:      A copy of any size", "expected:  every hook returns",
                               "fatal <error>", "needs the flag POLYDEV_PLUGIN_SURVIVES_FORK",
                               "\n2 passed, 1 failed, 1 skipped\n"});
  const auto query = [&](const std::string& path) {
    return Execute({"xmllint", "--xpath", "string(" + path + ")", junit}).out;
  };
  EXPECT_EQ(query("count(//testcase)"), "4\n");
  EXPECT_EQ(query("//testsuite/@failures"), "1\n");
  EXPECT_EQ(query("//testcase[skipped]/@name"), "device.fork\n");
  ExpectMentions(query("//testcase[@name='copy.sizes']/failure"),
                 {R"(fatal <error> & "more" \xff)"});
}

TEST(Reports, RepeatWithTheSameSeedAndDifferWithAnother) {
  const std::string plugin = Faulty("rounds_address");
  const auto failure = [&](const char* seed) {
    return Report({plugin, "--filter", "copy.alignments", "--seed", seed})
        .Of("copy.alignments", "expected");
  };
  EXPECT_EQ(failure("5"), failure("5"));
  EXPECT_NE(failure("5"), failure("6"));
}

TEST(Reports, ABrokenFileFailsTheFirstCaseAndSkipsTheRest) {
  const Report report({WriteFile(TempFolder() + "/libpolydev_acme.so",
                                 ReadFile(FakePath("acme")).substr(0, 1500))});
  EXPECT_EQ(report.outcome.status, 1);
  EXPECT_EQ(report.json.at("/passed") + " " + report.json.at("/failed"), "0 1");
  ExpectMentions(report.Of("load", "happened"), {"cut short"});
  EXPECT_EQ(report.Of("copy.sizes", "missing"), "a plugin that loads");
}

TEST(Command, TestsTheNamedFileWhateverTheVariablesSelect) {
  UseFakes({"acme"});
  SetEnv("POLYDEV_BACKENDS", "-acme");
  SetEnv("ACME_VISIBLE_DEVICES", "1");
  std::filesystem::current_path(TempFolder());
  WriteFile("libpolydev_acme.so", ReadFile(FakePath("acme")));
  const Report report({"libpolydev_acme.so", "--filter", "core,device.separate"});
  report.ExpectConforms({"core.pipeline"});
  EXPECT_EQ(report.json.at("/plugin"), std::filesystem::current_path() / "libpolydev_acme.so");
  EXPECT_EQ(report.With("skipped"), "device.separate ");
  EXPECT_EQ(Report({"ACME", "--filter", "load"}).json.at("/plugin"), FakePath("acme"));
  Report({FakePath("nodevices")}).ExpectConforms({"load"});
  Report({WriteFile("libpolydev_cpu.so", ReadFile(TreePath("lib/polydev/libpolydev_cpu.so"))),
          "--filter", "copy.flags,core"})
      .ExpectConforms({"copy.flags"});
}

TEST(Command, ExplainsBadInput) {
  const auto fails = [](std::vector<std::string> args, int status, const std::string& part) {
    args.insert(args.begin(), "conform");
    const Outcome outcome = Polydev(args);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    ExpectMentions(outcome.err, {part});
  };
  fails({}, 2, "a plugin's file");
  fails({"smi"}, 1, "cpu, sim");
  fails({"sim"}, 1, "POLYDEV_SIM_DEVICES");
  fails({"sim:1"}, 2, "--index");
  fails({"/no/such/libpolydev_x.so"}, 1, "does not exist");
  fails({"/"}, 2, "is a folder");
  fails({"cpu", "--filter", "cpy"}, 2, "'cpy' matches no case");
  fails({"cpu", "--index", "1"}, 1, "cpu has 1");
  fails({"cpu", "--timeout", "0"}, 2, "--timeout");
  fails({"cpu", "--seed", "-1"}, 2, "--seed");
  fails({"cpu", "--junit", "/no/such/folder/x.xml"}, 1, "cannot write");
  ExpectMentions(Polydev({"conform", "--list"}).out, {"stream.wait ", "stream_wait_event"});
}

}  // namespace
}  // namespace polydev::test
