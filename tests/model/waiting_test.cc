// No call that queues work blocks, and every wait ends by its timeout. A call that does block
// outlasts its Gate, which then fails the test.
#include <unistd.h>

#include <future>
#include <thread>
#include <utility>

#include "tests/model/directed.h"

namespace polydev::test::model {
namespace {

using Queueing = PlatformTest;

TEST_P(Queueing, ReturnsWhileTheStreamWaitsForAnotherBackend) {
  const Stream host = NewStream(2);
  const Stream stream = NewStream();
  const Buffer source = Word(device(2), 1);
  const Buffer near = Word(device(0), 0);
  const Buffer far = Word(device(1), 0);
  const Buffer drawn = Word(device(0), 0);
  const Buffer copied = Word(device(0), 0);
  const Graph graph = Graph::Capture(stream, [&] { stream.Copy(copied, near, kWord); });
  std::atomic<int> calls = 0;

  const Gate gate(host);
  host.Fill(source, kWord, int32_t{2});
  stream.Wait(host);
  stream.Copy(near, source, kWord);
  stream.Copy(far, near, kWord);
  stream.Draw(drawn, 1, POLYDEV_DRAW_BITS);
  stream.CallHost([&] { ++calls; });
  graph.Replay(stream);
  const Event timed = stream.Record(Event::Create(POLYDEV_EVENT_TIMING));
  const Stream second = NewStream(1);
  second.Wait(timed);

  EXPECT_FALSE(timed.Query());
  EXPECT_EQ(Await(second, kMoment), POLYDEV_TIMED_OUT);
  EXPECT_EQ(calls, 0);
  gate.Open();
  EXPECT_EQ(Await(second), POLYDEV_OK);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(ValueOf(far), 2);
  EXPECT_EQ(ValueOf(copied), 2);
}

TEST_P(Queueing, OfACollectiveDoesNotWaitForAnotherThreadsBlockingOne) {
  const std::vector<Group> ranks = LocalGroup(platform, kPatience);
  // Either call may take the first turn, so both give the same value.
  const std::vector<Buffer> words = {Word(device(), 1), Word(device(), 1)};
  const std::vector<Buffer> peers = {Word(device(1), 2), Word(device(1), 2)};
  auto blocking =
      std::async(std::launch::async, [&] { ranks[0].Run(SumOf(words[0]), NewStream()); });
  EXPECT_EQ(blocking.wait_for(2 * kMoment), std::future_status::timeout);
  auto queueing =
      std::async(std::launch::async, [&] { return ranks[0].Start(SumOf(words[1]), NewStream()); });
  EXPECT_EQ(queueing.wait_for(std::chrono::seconds(20)), std::future_status::ready);

  for (const Buffer& peer : peers) ranks[1].Run(SumOf(peer), NewStream(1));
  blocking.get();
  EXPECT_EQ(Await(queueing.get()), POLYDEV_OK);
  for (const Buffer& word : words) EXPECT_EQ(ValueOf(word), 3);
}

INSTANTIATE_TEST_SUITE_P(On, Queueing,
                         testing::Values("sim_native", "sim_with_streams_only",
                                         "sim_without_stream", "cuda"),
                         NameOfPlatform);

TEST(StagedCopy, ThatHangsHoldsItsStreamButNoCall) {
  Use(PlatformNamed("sim_without_peer"));
  SetEnv("POLYDEV_SIM_FAULTS", "copy:hang");
  const Outcome child = Fork([] {
    alarm(20);
    const Stream stream = Stream::Create(Device("sim:0"));
    const Buffer from = Word(Device("sim:0"), 1);
    const Buffer to = Word(Device("sim:1"), 2);
    stream.Copy(to, from, kWord);
    stream.Fill(from, kWord, int32_t{3});
    EXPECT_EQ(Await(stream, kMoment), POLYDEV_TIMED_OUT);
    _exit(testing::Test::HasFailure() ? 1 : 0);  // An orderly exit would wait for the copy.
  });
  EXPECT_EQ(child.status, 0) << child.out << child.err;
}

// Makes this thread's next wait end as it would after Ctrl-C.
void InterruptTheNextWait() {
  static bool pressed = false;
  const auto check = [](void* /*data*/) -> polydev_status {
    return std::exchange(pressed, false) ? POLYDEV_INTERRUPTED : POLYDEV_OK;
  };
  pressed = true;
  const polydev_interrupt interrupt = {check, nullptr};
  Check(Api().set_interrupt(&interrupt, nullptr));
}

// The program may queue its own work on a native handle, so a stream that has given its handle out
// cannot leave work to a worker. It holds its caller instead, for a limited time.
class StreamWithANativeHandle : public PlatformTest {
 protected:
  void ExpectThatAWaitForAnotherBackendEndsWith(polydev_status status) const {
    const Stream stream = NewStream();
    const Buffer word = Word(device(), 1);
    ASSERT_NE(stream.native(), nullptr);
    const Stream host = NewStream(2);
    const Gate gate(host);
    const Event held = host.Record();
    if (status == POLYDEV_INTERRUPTED) InterruptTheNextWait();
    ExpectError(status, [&] { stream.Wait(held); });

    stream.Fill(word, kWord, int32_t{2});
    EXPECT_EQ(Await(stream), POLYDEV_OK) << "the failed call has queued no wait";
    EXPECT_EQ(ValueOf(word), 2);
  }
};

TEST_P(StreamWithANativeHandle, HoldsItsCallerUntilTheTimeout) {
  SetEnv("POLYDEV_TIMEOUT", "0.1");
  ExpectThatAWaitForAnotherBackendEndsWith(POLYDEV_TIMED_OUT);
}

TEST_P(StreamWithANativeHandle, HoldsItsCallerUntilAnInterrupt) {
  ExpectThatAWaitForAnotherBackendEndsWith(POLYDEV_INTERRUPTED);
}

INSTANTIATE_TEST_SUITE_P(On, StreamWithANativeHandle, testing::Values("sim_native", "cuda"),
                         NameOfPlatform);

class BlockingCollective : public PlatformTest {
 protected:
  void ExpectThatItEndsBehindStuckWorkWith(polydev_status status) const {
    const Group world = Group::World(device());
    const Buffer input = Word(device(), 1);
    const Buffer output = Word(device(), 2);
    const Collective sum(POLYDEV_ALL_REDUCE, output, input, 1, POLYDEV_INT32);
    const Stream stream = NewStream();
    const Gate gate(stream);
    if (status == POLYDEV_INTERRUPTED) InterruptTheNextWait();
    ExpectError(status, [&] { world.Run(sum, stream); });
    gate.Open();
    EXPECT_EQ(Await(stream), POLYDEV_OK);
    EXPECT_THROW(world.Run(sum, stream), Error) << "the group has failed";
  }
};

TEST_P(BlockingCollective, BehindStuckWorkTimesOutAndFailsTheGroup) {
  SetEnv("POLYDEV_TIMEOUT", "0.1");
  ExpectThatItEndsBehindStuckWorkWith(POLYDEV_TIMED_OUT);
}

TEST_P(BlockingCollective, BehindStuckWorkIsInterruptedAndFailsTheGroup) {
  ExpectThatItEndsBehindStuckWorkWith(POLYDEV_INTERRUPTED);
}

INSTANTIATE_TEST_SUITE_P(On, BlockingCollective, testing::Values("cpu", "sim_native"),
                         NameOfPlatform);

}  // namespace
}  // namespace polydev::test::model
