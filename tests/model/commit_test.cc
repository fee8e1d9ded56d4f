// A call either fails and has queued nothing, or succeeds and runs once, in its turn.
#include <future>
#include <thread>

#include "tests/model/directed.h"

namespace polydev::test::model {
namespace {

TEST(Replay, WhoseSecondOperationAHookRefusesFailsEitherTheCallOrTheStream) {
  Use(PlatformNamed("sim_without_graph"));
  SetEnv("POLYDEV_SIM_FAULTS", "host_function:fail@1");
  const Device device("sim:0");
  const Stream stream = Stream::Create(device);
  const Buffer before = Word(device, 1);
  const Buffer after = Word(device, 1);
  const Graph graph = Graph::Capture(stream, [&] {
    stream.Fill(before, kWord, int32_t{2});
    stream.CallHost([] {});
    stream.Fill(after, kWord, int32_t{2});
  });
  const bool refused = Api().graph_replay(graph.get(), stream.get(), 0) != POLYDEV_OK;
  EXPECT_EQ(Await(stream), refused ? POLYDEV_OK : POLYDEV_FAILED);
  EXPECT_EQ(ValueOf(before), refused ? 1 : 2);
  EXPECT_EQ(ValueOf(after), 1);

  graph.Replay(stream);
  EXPECT_EQ(Await(stream), POLYDEV_OK);
  EXPECT_EQ(ValueOf(after), 2);
}

// Two ranks, each with a stream and a word whose sum is 3.
class Ranks : public PlatformTest {
 protected:
  void SetUp() override {
    PlatformTest::SetUp();
    ranks = LocalGroup(platform, kPatience);
    streams = NewStreams();
    words = Words(1);
  }

  std::vector<Stream> NewStreams() const { return {NewStream(0), NewStream(1)}; }
  std::vector<Buffer> Words(int32_t first) const {
    return {Word(device(0), first), Word(device(1), 2 * first)};
  }

  std::vector<Event> Sum(const std::vector<Buffer>& of, const std::vector<Stream>& behind,
                         uint32_t flags = 0) const {
    return StartTogether(
        {ranks[0].Bind(SumOf(of[0]), behind[0]), ranks[1].Bind(SumOf(of[1]), behind[1])}, flags);
  }

  static void ExpectValues(const std::vector<Buffer>& of, int32_t value) {
    for (const Buffer& word : of) EXPECT_EQ(ValueOf(word), value) << word.device().name();
  }

  void SynchronizeDevices() const {
    for (const Group& rank : ranks) rank.device().Synchronize();
  }

  std::vector<Group> ranks;
  std::vector<Stream> streams;
  std::vector<Buffer> words;
};

using EagerCollective = Ranks;

TEST_P(EagerCollective, OnStreamsThatAreHeldIsAcceptedAndRunsOnce) {
  const Gate first(streams[0]);
  const Gate second(streams[1]);
  Sum(words, streams, POLYDEV_RUN_ON_STREAM);
  EXPECT_FALSE(streams[0].Query());
  first.Open();
  second.Open();
  for (const Stream& stream : streams) EXPECT_EQ(Await(stream), POLYDEV_OK);
  ExpectValues(words, 3);
}

TEST_P(EagerCollective, IsCoveredBySynchronisingTheDevice) {
  const Gate gate(streams[1]);
  const std::vector<Event> tasks = Sum(words, streams);
  // None of the first device's streams has work, but its rank waits for the second.
  ExpectError(POLYDEV_TIMED_OUT, [&] { device(0).Synchronize(kMoment); });
  gate.Open();
  SynchronizeDevices();
  ExpectValues(words, 3);
}

INSTANTIATE_TEST_SUITE_P(On, EagerCollective,
                         testing::Values("sim_native", "sim_without_stream", "cuda"),
                         NameOfPlatform);

class CapturedCollective : public Ranks {
 protected:
  void Begin() {
    for (const Stream& stream : streams)
      graphs.emplace_back(Graph::Create(POLYDEV_CAPTURE_RELAXED)).Begin(stream);
  }
  void CaptureSum() const {
    const std::vector<Event> tasks = Sum(words, streams);
    for (const int rank : {0, 1}) streams[rank].Wait(tasks[rank]);
  }
  void End() const {
    for (const Graph& graph : graphs) graph.End();
  }
  void Replay() const {
    for (const int rank : {0, 1}) graphs[rank].Replay(streams[rank]);
  }

  std::vector<Graph> graphs;
};

TEST_P(CapturedCollective, DoesNotPullAnotherThreadsEagerOneIntoTheGraph) {
  const std::vector<Stream> others = NewStreams();
  const std::vector<Buffer> eager = Words(10);
  Begin();
  CaptureSum();
  std::async(std::launch::async, [&] {
    for (const Event& task : Sum(eager, others)) EXPECT_EQ(Await(task), POLYDEV_OK);
  }).get();
  CaptureSum();
  End();
  EXPECT_EQ(ValueOf(eager[0]), 30);

  Replay();
  Replay();
  SynchronizeDevices();
  ExpectValues(words, 3 * 2 * 2 * 2);
  EXPECT_EQ(ValueOf(eager[0]), 30);
}

TEST_P(CapturedCollective, IsReplayedForAllRanksByOneThread) {
  Begin();
  CaptureSum();
  End();
  Replay();
  for (const Stream& stream : streams) EXPECT_EQ(Await(stream), POLYDEV_OK);
  ExpectValues(words, 3);
}

TEST_P(CapturedCollective, TakesTheGroupsTurnAtEachReplay) {
  const std::vector<Stream> others = NewStreams();
  const std::vector<Buffer> eager = Words(10);
  Begin();
  CaptureSum();
  End();
  // If the first rank's eager sum overtook its replay, it would pair with the second's replay.
  const Gate gate(streams[0]);
  Replay();
  const std::vector<Event> tasks = Sum(eager, others);
  EXPECT_EQ(Await(tasks[0], kMoment), POLYDEV_TIMED_OUT);
  gate.Open();
  SynchronizeDevices();
  ExpectValues(words, 3);
  ExpectValues(eager, 30);
}

INSTANTIATE_TEST_SUITE_P(On, CapturedCollective,
                         testing::Values("sim_without_graph", "sim_without_stream", "cuda"),
                         NameOfPlatform);

// A native collective puts off frees, since a free may wait for the whole device. An allocation
// that needs the cache's memory must then wait for the collective, and not report a shortage.
class AllocationFromAFullCache : public Ranks {
 protected:
  void SetUp() override {
    Ranks::SetUp();
    total_ = device().properties().info->total_memory;
    const Buffer cached = streams[0].Allocate(total_ / 10 * 6);
    live_ = streams[0].Allocate(2 * kMiB);
  }

  void ExpectThatMostOfTheDeviceFits() const {
    EXPECT_EQ(streams[0].Allocate(total_ / 10 * 8).size(), total_ / 10 * 8);
    SynchronizeDevices();
  }

 private:
  uint64_t total_ = 0;
  Buffer live_;  // Lies behind the cached memory, which therefore cannot simply grow.
};

TEST_P(AllocationFromAFullCache, SucceedsWithNoCollective) { ExpectThatMostOfTheDeviceFits(); }

TEST_P(AllocationFromAFullCache, SucceedsRightAfterACollective) {
  Sum(words, streams, POLYDEV_RUN_BLOCKING);
  ExpectThatMostOfTheDeviceFits();
}

TEST_P(AllocationFromAFullCache, SucceedsDuringACollective) {
  SynchronizeDevices();
  streams[1].CallHost([] { std::this_thread::sleep_for(3 * kMoment); });
  Sum(words, streams);
  ExpectThatMostOfTheDeviceFits();
  ExpectValues(words, 3);
}

INSTANTIATE_TEST_SUITE_P(On, AllocationFromAFullCache, testing::Values("cuda"), NameOfPlatform);

}  // namespace
}  // namespace polydev::test::model
