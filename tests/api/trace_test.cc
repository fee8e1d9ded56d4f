// POLYDEV_TRACE.
#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <thread>

#include "tests/support/json.h"
#include "tests/support/product.h"

namespace polydev::test {
namespace {

namespace fs = std::filesystem;

// One event's members, such as "ph" and "args/name".
struct TraceEvent : FlatJson {
  std::string operator[](const std::string& key) const { return contains(key) ? at(key) : ""; }
  double begin_us() const { return std::stod(at("ts")); }
  double end_us() const { return begin_us() + std::stod(at("dur")); }
};

class Trace {
 public:
  explicit Trace(const std::string& path) {
    const FlatJson json = ParseJson(ReadFile(path));
    for (const std::string& item : Items(json, "/traceEvents")) {
      TraceEvent& event = events_.emplace_back();
      for (auto member = json.lower_bound(item + "/");
           member != json.end() && member->first.starts_with(item + "/"); ++member) {
        event.emplace(member->first.substr(item.size() + 1), member->second);
      }
    }
  }

  std::vector<TraceEvent> All(const std::string& phase, const std::string& name) const {
    std::vector<TraceEvent> found;
    std::ranges::copy_if(events_, std::back_inserter(found), [&](const TraceEvent& e) {
      return e["ph"] == phase && e["name"] == name;
    });
    return found;
  }

  TraceEvent One(const std::string& phase, const std::string& name) const {
    const std::vector<TraceEvent> found = All(phase, name);
    if (found.size() != 1)
      throw std::runtime_error(std::to_string(found.size()) + " events " + phase + " " + name);
    return found[0];
  }

  std::string TrackOf(const TraceEvent& event) const {
    for (const TraceEvent& track : All("M", "thread_name")) {
      if (track["tid"] == event["tid"]) return track["args/name"];
    }
    return "";
  }

 private:
  std::vector<TraceEvent> events_;
};

std::string NewTracePath() {
  std::string path = TempFolder() + "/trace.json";
  SetEnv("POLYDEV_TRACE", path);
  return path;
}

Trace Traced(const std::function<void()>& body, const std::string& expected_log = "") {
  const std::string path = NewTracePath();
  const Outcome child = Fork(body);
  EXPECT_EQ(child.status, 0) << child.out;
  EXPECT_EQ(child.err, expected_log);
  return Trace(path);
}

class Traces : public testing::TestWithParam<std::string> {
  void SetUp() override { UseSim(1, GetParam()); }
};
INSTANTIATE_TEST_SUITE_P(, Traces, testing::Values("", "timing", "timing,host_function", "stream"),
                         [](const auto& hidden) { return std::to_string(hidden.index); });

TEST_P(Traces, ShowWhenWorkRanOnEachStreamAndDrawWaitsAsFlows) {
  const Trace trace = Traced([] {
    const Device device("sim");
    const Stream producer = Stream::Create(device);
    const Stream consumer = Stream::Create(device);
    const Buffer buffer = Buffer::Allocate(device, 100);
    char bytes[40];
    const Range range("step");
    producer.CallHost([] { std::this_thread::sleep_for(kMoment); });
    producer.Fill(buffer, 100, 'x');
    consumer.Wait(producer);
    consumer.Copy(bytes, buffer, 40);
    consumer.Record(Event::Create()).Synchronize();
  });
  const TraceEvent sleep = trace.One("X", "host function");
  const TraceEvent fill = trace.One("X", "fill");
  const TraceEvent wait = trace.One("X", "wait");
  const TraceEvent copy = trace.One("X", "copy");
  EXPECT_EQ(trace.TrackOf(fill), "stream 1 of sim:0");
  EXPECT_EQ(trace.TrackOf(copy), "stream 2 of sim:0");
  EXPECT_EQ(copy["args/bytes"], "40");
  EXPECT_EQ(copy["args/range"], "step");
  EXPECT_GE(std::stod(sleep["dur"]), 20'000);
  EXPECT_GE(fill.begin_us(), sleep.begin_us() + 20'000);
  EXPECT_GE(copy.end_us(), fill.end_us());
  EXPECT_LE(trace.One("B", "step").begin_us(), sleep.begin_us());
  EXPECT_GE(trace.One("E", "").begin_us(), trace.One("X", "polydev_event_synchronize").begin_us());

  const TraceEvent start = trace.One("s", "wait");
  const TraceEvent finish = trace.One("f", "wait");
  EXPECT_EQ(start["id"], finish["id"]);
  EXPECT_EQ(start["tid"], fill["tid"]);
  EXPECT_EQ(finish["tid"], wait["tid"]);
  EXPECT_LE(start.begin_us(), finish.begin_us());
  EXPECT_GE(start.begin_us(), fill.end_us());
  EXPECT_GE(finish.begin_us(), wait.begin_us());
  EXPECT_LE(finish.begin_us(), wait.end_us());
}

TEST_P(Traces, KeepMemoryBoundedInALongRun) {
  SetEnv("POLYDEV_TRACE", "/dev/null");
  const Device device("sim");
  const Buffer buffer = Buffer::Allocate(device, 8);
  const auto heap_after = [&](int rounds) {
    for (int i = 0; i < rounds; ++i) {
      const Range range("round");
      const Stream stream = Stream::Create(device);
      for (int j = 0; j < 10; ++j) stream.Fill(buffer, 8, j);
      Stream::Default(device).Wait(stream);
      device.Synchronize();
    }
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
  };
  const int64_t before = heap_after(400);
  EXPECT_LT(heap_after(1200) - before, 200'000);  // Its events take 2 MB.
  EXPECT_LE(SimCount(device, "events"), 1);
}

TEST(Tracing, EscapesAnyName) {
  const std::string odd = "a \"b\" \\ \n\t\x01 \xe2\x82\xac \xf0\x9f\x98\x80";
  const Trace trace = Traced([&] {
    const polydev_host_kernel_entry entry = {
        odd.c_str(), [](auto*, auto*, uint32_t) -> polydev_status { return POLYDEV_OK; }};
    const Range range("\xff \xc0\x80 \xed\xa0\x80 \xe2\x82");
    const Range long_range(std::string(1'000'000, 'x').c_str());
    Stream().Launch(Module::Load({}, POLYDEV_FORMAT_HOST_FUNCTIONS, &entry, sizeof entry).Find(odd),
                    Grid(), {});
    Stream().Synchronize();
  });
  EXPECT_EQ(trace.All("X", odd).size(), 1);
  EXPECT_EQ(trace.All("B", "\ufffd \ufffd\ufffd \ufffd\ufffd\ufffd \ufffd").size(), 1);
  EXPECT_EQ(trace.All("B", std::string(1024, 'x')).size(), 1);
}

TEST(Tracing, ShowsWorkThatFailedOrNeverEnded) {
  UseSim(1);
  SetEnv("POLYDEV_SIM_FAULTS", "copy:fail,fill:hang");
  const Trace trace = Traced(
      [] {
        const Device device("sim");
        const Buffer buffer = Buffer::Allocate(device, 1);
        Stream().Copy(buffer, "x", 1);
        ExpectError(POLYDEV_FAILED, [&] { device.Synchronize(); });
        Stream().Fill(buffer, 1, 'x');
      },
      "polydev warning: at exit, work that was queued on stream 1 of sim:0 was dropped; "
      "synchronise the stream before the program ends\n");
  ExpectMentions(trace.One("i", "copy")["args/note"], {"injected into copy"});
  ExpectMentions(trace.One("i", "fill")["args/note"], {"before exit"});
}

TEST(Tracing, LeavesAWholeFileWhenTheProcessIsKilledBetweenWritesOrTheDiskIsFull) {
  for (const bool full : {false, true}) {
    const std::string path = NewTracePath();
    const Outcome child = Fork([&] {
      const rlimit limit = {400'000, 400'000};
      if (full &&
          (std::signal(SIGXFSZ, SIG_IGN) == SIG_ERR || setrlimit(RLIMIT_FSIZE, &limit) != 0))
        return;
      for (int i = 0; i < 8000; ++i) const Range range("r");
      if (!full) (void)raise(SIGKILL);
    });
    EXPECT_EQ(child.status, full ? 0 : 128 + SIGKILL);
    if (full) ExpectMentions(child.err, {"ends here: File too large"});
    EXPECT_GT(Trace(path).All("B", "r").size(), 1000);
  }
}

TEST(Tracing, HasWhatCameBeforeAWaitThatHangs) {
  const std::string path = NewTracePath();
  const Outcome child = Fork([&] {
    const Stream held = Stream::Create();
    const Gate gate(held);
    {
      const Range range("before");
    }
    const std::jthread killer([&] {
      if (Eventually([&] {
            return ReadFile(path).find("\"E\"") != std::string::npos &&
                   ReadFile(path).ends_with("]}\n");
          }))
        (void)raise(SIGKILL);
    });
    held.Synchronize();
  });
  EXPECT_EQ(child.status, 128 + SIGKILL);
  EXPECT_EQ(Trace(path).All("B", "before").size(), 1);
}

TEST(Tracing, GivesEachRankAndEachProcessItsOwnFile) {
  const std::string folder = TempFolder();
  SetEnv("POLYDEV_TRACE", folder + "/100%%-%r.json");
  SetEnv("RANK", "3");
  SetEnv("WORLD_SIZE", "4");
  const Outcome parent = Fork([] {
    const Range before("parent");
    ExpectMentions(Fork([] { const Range range("child"); }).err,
                   {"another process has the trace file"});
  });
  EXPECT_EQ(parent.status, 0) << parent.out;
  ASSERT_EQ(std::distance(fs::directory_iterator(folder), {}), 2);
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const bool parents = file.path().filename() == "100%-3.json";
    EXPECT_EQ(Trace(file.path()).All("B", "parent").size(), parents ? 1 : 0);
    EXPECT_EQ(Trace(file.path()).All("B", "child").size(), parents ? 0 : 1);
  }
}

TEST(Tracing, RefusesABadPathAndLeavesAnOldTraceToCommandsThatQueueNothing) {
  const std::string pipe = TempFolder() + "/pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  for (const std::string& path :
       {std::string("/no/such/folder/t.json"), std::string("/"), pipe, std::string("t-%d.json")}) {
    SetEnv("POLYDEV_TRACE", path);
    const Outcome outcome = Execute({DataPath("examples/hello")});
    EXPECT_EQ(outcome.status, 1);
    ExpectMentions(outcome.out, {"POLYDEV_TRACE", path});
  }
  const std::string path = WriteFile(NewTracePath(), "mine");
  Polydev({"list"});
  Polydev({"conform", "cpu", "--filter", "core"});
  EXPECT_EQ(ReadFile(path), "mine");
}

TEST(Ranges, MustNestEvenWithoutATrace) {
  ExpectStatus(POLYDEV_INVALID_STATE, Api().range_end(), {"no range open"});
  ExpectStatus(POLYDEV_INVALID_ARGUMENT, Api().range_begin(nullptr), {"`name` is NULL"});
  for (int depth = 0; depth < 4096; ++depth) Check(Api().range_begin("deep"));
  ExpectStatus(POLYDEV_INVALID_STATE, Api().range_begin("deeper"), {"polydev_range_end"});
}

}  // namespace
}  // namespace polydev::test
