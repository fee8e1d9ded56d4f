// A failure reaches exactly the work that waited for it, and that work is skipped.
#include "tests/model/directed.h"
#include "tests/vendors/drivers.h"

namespace polydev::test::model {
namespace {

constexpr uint64_t kPool = 9;

class Failure : public PlatformTest {
 protected:
  // The new buffer's memory is still in use by the stream's earlier work.
  static Buffer Reallocate(const Stream& stream, Buffer& old) {
    const polydev_address address = old.address();
    old = {};
    Buffer fresh = stream.Allocate(kMiB);
    EXPECT_EQ(fresh.address(), address) << "the test needs the memory to be reused";
    return fresh;
  }

  template <class Work>
  static Graph InPool(const Stream& stream, const Work& work) {
    return Graph::Capture(stream, work, POLYDEV_CAPTURE_THREAD_LOCAL, kPool);
  }
};

TEST_P(Failure, ThatIsYetToHappenDoesNotTravelWithReusedMemory) {
  const Stream failing = NewStream();
  const Stream innocent = NewStream();
  Buffer old = failing.Allocate(kMiB);
  const Gate gate(failing);
  failing.Fill(old, kMiB, int32_t{1});
  QueueFailure(failing);
  const Buffer fresh = Reallocate(failing, old);
  innocent.Fill(fresh, kMiB, int32_t{2});
  gate.Open();
  EXPECT_EQ(Await(innocent), POLYDEV_OK);
  EXPECT_EQ(Await(failing), POLYDEV_FAILED);
  EXPECT_EQ(ValueOf(fresh), 2);
}

TEST_P(Failure, ThatHasHappenedDoesNotTravelWithReusedMemory) {
  const Stream failing = NewStream();
  const Stream innocent = NewStream();
  Buffer old = failing.Allocate(kMiB);
  QueueFailure(failing);
  const Buffer fresh = Reallocate(failing, old);
  ASSERT_EQ(Await(failing.Record()), POLYDEV_FAILED);
  innocent.Fill(fresh, kMiB, int32_t{2});
  EXPECT_EQ(Await(innocent), POLYDEV_OK);
  EXPECT_EQ(Await(failing), POLYDEV_FAILED);
  EXPECT_EQ(ValueOf(fresh), 2);
}

TEST_P(Failure, DoesNotReachAGraphThatOnlySharesThePool) {
  const Stream failing = NewStream();
  const Stream innocent = NewStream();
  const Buffer word = Word(device(), 1);
  const Graph first = InPool(failing, [&] { QueueFailure(failing); });
  const Graph second = InPool(innocent, [&] { innocent.Fill(word, kWord, int32_t{2}); });
  const Gate gate(failing);
  first.Replay(failing);
  second.Replay(innocent);
  EXPECT_EQ(Await(innocent, kMoment), POLYDEV_TIMED_OUT) << "a pool's replays take turns";
  gate.Open();
  EXPECT_EQ(Await(innocent), POLYDEV_OK);
  EXPECT_EQ(Await(failing), POLYDEV_FAILED);
  EXPECT_EQ(ValueOf(word), 2);
}

TEST_P(Failure, DoesNotReachAnotherStreamThatReplaysTheSameGraph) {
  const Stream failing = NewStream();
  const Stream innocent = NewStream();
  const Buffer word = Word(device(), 1);
  const Graph graph = Graph::Capture(failing, [&] { failing.Fill(word, kWord, int32_t{2}); });
  const Gate gate(failing);
  QueueFailure(failing);
  graph.Replay(failing);
  graph.Replay(innocent);
  gate.Open();
  EXPECT_EQ(Await(innocent), POLYDEV_OK);
  EXPECT_EQ(Await(failing), POLYDEV_FAILED);
  EXPECT_EQ(ValueOf(word), 2);
}

TEST_P(Failure, ReachesAGraphThatReadsTheFailedGraphsBuffer) {
  const Stream producing = NewStream();
  const Stream consuming = NewStream();
  const Buffer result = Word(device(), 1);
  Buffer product;
  const Graph producer = InPool(producing, [&] {
    product = producing.Allocate(kWord);
    QueueFailure(producing);
    producing.Fill(product, kWord, int32_t{2});
  });
  const Graph consumer = InPool(consuming, [&] { consuming.Copy(result, product, kWord); });
  producer.Replay(producing);
  consumer.Replay(consuming);
  EXPECT_EQ(Await(consuming), POLYDEV_FAILED);
  EXPECT_EQ(Await(producing), POLYDEV_FAILED);
}

TEST_P(Failure, DoesNotReachAGraphThatOnlySharesTheGenerator) {
  const Stream failing = NewStream();
  const Stream innocent = NewStream();
  const auto drawing = [&](const Stream& stream) {
    const Buffer word = Word(device(), 0);
    return Graph::Capture(stream, [&] { stream.Draw(word, 1, POLYDEV_DRAW_BITS); });
  };
  const Graph first = drawing(failing);
  const Graph second = drawing(innocent);
  QueueFailure(failing);
  first.Replay(failing);
  second.Replay(innocent);
  EXPECT_EQ(Await(innocent), POLYDEV_OK);
  EXPECT_EQ(Await(failing), POLYDEV_FAILED);
}

TEST_P(Failure, ThatWasSeenStopsEveryKindOfLaterWork) {
  const Stream stream = NewStream();
  const Stream waiter = NewStream();
  const Buffer good = Word(device(), 1);
  const Buffer bad = Word(device(), 2);
  const Graph graph = Graph::Capture(stream, [&] { stream.Fill(good, kWord, int32_t{3}); });
  QueueFailure(stream);
  const Event failed = stream.Record();
  ASSERT_EQ(Await(failed), POLYDEV_FAILED);
  waiter.Wait(failed);

  const int32_t upload = 4;
  int32_t download = 5;
  for (const Stream& behind : {stream, waiter}) {
    behind.Copy(good, bad, kWord);
    behind.Copy(good, &upload, kWord);
    behind.Copy(&download, bad, kWord);
    behind.Fill(good, kWord, int32_t{6});
    behind.Draw(good, 1, POLYDEV_DRAW_BITS);
    graph.Replay(behind);
    EXPECT_EQ(Await(behind), POLYDEV_FAILED);
    EXPECT_EQ(ValueOf(good), 1);
    EXPECT_EQ(download, 5);
  }

  stream.Copy(good, bad, kWord);
  EXPECT_EQ(Await(stream), POLYDEV_OK) << "synchronising has cleared the stream's error";
  EXPECT_EQ(ValueOf(good), 2);
  EXPECT_EQ(Await(failed), POLYDEV_FAILED) << "an event keeps its error";
}

INSTANTIATE_TEST_SUITE_P(On, Failure,
                         testing::Values("cpu", "sim_native", "sim_without_graph",
                                         "sim_without_stream", "cuda"),
                         NameOfPlatform);

using KernelBehindAFailure = PlatformTest;

TEST_P(KernelBehindAFailure, IsSkipped) {
  const Stream stream = NewStream();
  const Buffer word = Word(device(), 1);
  const Kernel kernel = LoadSample(device()).Find("scramble");
  const auto launch = [&] {
    stream.Launch(kernel, Grid(), {Updates(word), Value(uint8_t{2}), Value(uint64_t{1})});
  };
  QueueFailure(stream);
  ASSERT_EQ(Await(stream.Record()), POLYDEV_FAILED);
  launch();
  EXPECT_EQ(Await(stream), POLYDEV_FAILED);
  EXPECT_EQ(ValueOf(word), 1);

  launch();
  EXPECT_EQ(Await(stream), POLYDEV_OK);
  EXPECT_NE(ValueOf(word), 1);
}

INSTANTIATE_TEST_SUITE_P(On, KernelBehindAFailure, testing::Values("cuda"), NameOfPlatform);

using GroupFailure = PlatformTest;

TEST_P(GroupFailure, ReachesEveryStreamThatWaitedForTheTask) {
  const std::vector<Group> ranks = LocalGroup(platform, kHaste);
  const Buffer word = Word(device(), 1);
  const Stream caller = NewStream();
  const std::vector<Stream> waiters = {NewStream(0), NewStream(1), NewStream(2)};
  const Stream indirect = NewStream(1);

  const Gate gate(caller);  // So that every wait is queued before the timeout.
  const Event task = ranks[0].Start(SumOf(word), caller);
  std::vector<Event> behind;
  for (const Stream& waiter : waiters) {
    waiter.Wait(task);
    behind.push_back(waiter.Record());
  }
  indirect.Wait(behind[0]);
  gate.Open();

  EXPECT_EQ(Await(task), POLYDEV_TIMED_OUT);
  for (size_t i = 0; i < waiters.size(); ++i) {
    SCOPED_TRACE(platform.places[i]);
    EXPECT_EQ(Await(behind[i]), POLYDEV_TIMED_OUT);
    EXPECT_EQ(Await(waiters[i]), POLYDEV_TIMED_OUT);
    EXPECT_EQ(Await(waiters[i]), POLYDEV_OK) << "an error is reported once";
  }
  EXPECT_EQ(Await(indirect), POLYDEV_TIMED_OUT);
  EXPECT_EQ(Await(caller), POLYDEV_OK) << "the caller's stream did not wait";
}

TEST_P(GroupFailure, SparesABusyStreamThatNeverWaited) {
  const std::vector<Group> ranks = LocalGroup(platform, kHaste);
  const Buffer word = Word(device(), 1);
  const Buffer other = Word(device(), 2);
  const Stream busy = NewStream();
  const Gate gate(busy);
  busy.Fill(other, kWord, int32_t{3});
  const Event task = ranks[0].Start(SumOf(word), NewStream());
  EXPECT_EQ(Await(task), POLYDEV_TIMED_OUT);
  gate.Open();
  EXPECT_EQ(Await(busy), POLYDEV_OK);
  EXPECT_EQ(ValueOf(other), 3);
}

TEST_P(GroupFailure, FollowsASkippedCollectiveSoThatNoLaterOnePairsWithIt) {
  const std::vector<Group> ranks = LocalGroup(platform, kPatience);
  const std::vector<Buffer> first = {Word(device(0), 1), Word(device(1), 2)};
  const Buffer second = Word(device(1), 20);
  const std::vector<Stream> streams = {NewStream(0), NewStream(1)};
  QueueFailure(streams[1]);
  ASSERT_EQ(Await(streams[1].Record()), POLYDEV_FAILED);

  const std::vector<Event> tasks = StartTogether(
      {ranks[0].Bind(SumOf(first[0]), streams[0]), ranks[1].Bind(SumOf(first[1]), streams[1])});
  EXPECT_EQ(Await(streams[1]), POLYDEV_FAILED);
  EXPECT_THROW(ranks[1].Run(SumOf(second), streams[1]), Error);
  for (const Event& task : tasks) EXPECT_EQ(Await(task, std::chrono::seconds(30)), POLYDEV_FAILED);
  EXPECT_EQ(ValueOf(first[1]), 2);
  EXPECT_EQ(ValueOf(second), 20);
}

TEST_P(GroupFailure, SparesTheHostsDevice) {
  const std::vector<Group> ranks = LocalGroup(platform, kHaste);
  const Buffer word = Word(device(), 1);
  EXPECT_EQ(Await(ranks[0].Start(SumOf(word), NewStream())), POLYDEV_TIMED_OUT);
  EXPECT_NO_THROW(Device("cpu").Synchronize());
}

INSTANTIATE_TEST_SUITE_P(On, GroupFailure,
                         testing::Values("sim_native", "sim_without_stream", "cuda"),
                         NameOfPlatform);

}  // namespace
}  // namespace polydev::test::model
