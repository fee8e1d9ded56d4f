// `polydev replay`. The parser's own cases are in tools/replay.

#include <gtest/gtest.h>
#include <string>
#include "tests/support/json.h"
#include "tests/support/product.h"

namespace polydev::test {
namespace {

std::string TraceFile(const std::string& text) {
  return WriteFile(TempFolder() + "/model.trace", text);
}

auto Replay(const std::string& text, std::vector<std::string> flags = {}) {
  flags.insert(flags.begin(), {"replay", TraceFile(text), "--device", "sim:0", "--json"});
  const Outcome outcome = Polydev(flags);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return ParseJson(outcome.out);
}

// In its last half, one allocation needs the two pages below a live block, and one more.
constexpr const char* kMove = "a 1 4194304\na 2 2097152\nf 1\na 3 6291456\nf 3\nf 2\n";

TEST(Replay, GivesThePeaksAndCountsPageOperations) {
  UseSim(1);
  const auto json = Replay(kMove);
  EXPECT_EQ(json.at("/peak_live"), std::to_string(8 * kMiB));
  EXPECT_EQ(json.at("/peak_reserved"), std::to_string(8 * kMiB));
  EXPECT_EQ(std::stod(json.at("/page_ops_last_half")), 5000);
  EXPECT_GT(std::stod(json.at("/ns_per_event")), 0);
}

TEST(Replay, WithALagCannotMovePagesThatWorkStillUses) {
  UseSim(1);
  EXPECT_EQ(Replay(kMove, {"--lag", "100"}).at("/peak_reserved"), std::to_string(12 * kMiB));
}

TEST(Replay, WithALagLetsTheDeviceCatchUpWhenMemoryIsShort) {
  UseSim(1);
  SetEnv("POLYDEV_SIM_MEMORY", "8MiB");
  EXPECT_EQ(Replay(kMove, {"--lag", "100"}).at("/peak_reserved"), std::to_string(8 * kMiB));
}

TEST(Replay, CountsDriverCallsWithoutVirtualMemory) {
  UseSim(1);
  SetEnv("POLYDEV_ALLOCATOR", "virtual_memory=off");
  const auto json = Replay("a 1 104857600\na 2 104857600\n");
  EXPECT_EQ(json.at("/peak_reserved"), std::to_string(200 * kMiB));
  EXPECT_EQ(std::stod(json.at("/page_ops_last_half")), 1000);
}

TEST(Replay, ReadsStandardInputAndPrintsATable) {
  const Outcome outcome =
      Execute({"sh", "-c", R"("$0" replay - --device cpu <"$1")", TreePath("bin/polydev"),
               TraceFile("\xEF\xBB\xBF# polydev-trace of mine\r\n\r\na\t1\t1048576\r\nf 1")});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  ExpectMentions(outcome.out, {"peak_live", "1048576", "(2.000 times peak_live)", "ns_per_event",
                               "page_ops_last_half"});
}

TEST(Replay, NamesTheLineAtFault) {
  UseSim(1);
  SetEnv("POLYDEV_SIM_MEMORY", "100MiB");
  const auto fails = [](const std::string& path, int status,
                        std::initializer_list<std::string> parts) {
    const Outcome outcome = Polydev({"replay", path, "--device", "sim"});
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_EQ(outcome.out, "");
    ExpectMentions(outcome.err, parts);
  };
  fails(TraceFile("a 1 8\n\nmalloc 8\n"), 2, {"model.trace", "line 3"});
  fails(TraceFile("a 1 8\nf 1\nf 1\n"), 2, {"line 3"});
  fails(TraceFile("# x\nf 7\n"), 2, {"line 2", "7"});
  fails(TraceFile("a 1 8\na 2 209715200\n"), 1, {"line 2", "out of memory"});
  fails("/no/such.trace", 1, {"/no/such.trace"});
}

TEST(Replay, RefusesEndlessInputThatIsNoTrace) {
  const std::pair<const char*, const char*> inputs[] = {
      {"yes hello", "line 1: 'hello' is malformed"},
      {"yes a 1 8", "line 2: id 1 is allocated again"},
      {R"(yes '# c' | tr -d '\n')", "line 1: the line is longer than 1 MiB"},
      {R"(yes '# c' | tr '\n' '\r')", "line 1: a line ends with CR alone"},
  };
  for (const auto& [input, message] : inputs) {
    const Outcome outcome =
        Execute({"sh", "-c", std::string(input) + R"( | "$0" replay - --device cpu)",
                 TreePath("bin/polydev")});
    EXPECT_EQ(outcome.status, 2) << input;
    ExpectMentions(outcome.err, {message});
  }
}

}  // namespace
}  // namespace polydev::test
