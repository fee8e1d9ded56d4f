// The rules on a stream whose native handle the program has, which may hold its caller.
#include "tests/model/directed.h"

namespace polydev::test::model {
namespace {

// Two ranks on a vendor's library. The first rank's stream is exposed.
class ExposedRank : public PlatformTest {
 protected:
  void SetUp() override {
    PlatformTest::SetUp();
    ranks = LocalGroup(platform, kPatience);
    streams = {NewStream(0), NewStream(1)};
    words = {Word(device(0), 1), Word(device(1), 2)};
    ASSERT_NE(streams[0].native(), nullptr);
  }

  void FailFirstStream() const {
    QueueFailure(streams[0]);
    ASSERT_EQ(Await(streams[0].Record()), POLYDEV_FAILED);
  }

  std::vector<Group> ranks;
  std::vector<Stream> streams;
  std::vector<Buffer> words;
};

TEST_P(ExposedRank, FailsItsGroupRatherThanSendWhatItsStreamHasSkipped) {
  const Event peer = ranks[1].Start(SumOf(words[1]), streams[1]);
  FailFirstStream();
  streams[0].Fill(words[0], kWord, int32_t{5});
  const Event task = ranks[0].Start(SumOf(words[0]), streams[0], POLYDEV_RUN_ON_STREAM);
  EXPECT_EQ(Await(task), POLYDEV_FAILED);
  EXPECT_EQ(Await(streams[0]), POLYDEV_FAILED);
  EXPECT_EQ(Await(peer), POLYDEV_FAILED);
  EXPECT_EQ(Await(streams[0]), POLYDEV_OK) << "an error is reported once";
}

TEST_P(ExposedRank, FailsItsGroupWhenItsDriverWouldSkipAReplay) {
  const Graph graph = Graph::Capture(
      streams[0], [&] { ranks[0].Start(SumOf(words[0]), streams[0], POLYDEV_RUN_ON_STREAM); });
  FailFirstStream();
  const Stream other = NewStream(0);
  const Gate gate(other);
  streams[0].Wait(other);  // So that the replay does not end before the next call.
  graph.Replay(streams[0]);
  ExpectError(POLYDEV_FAILED, [&] { ranks[0].Start(SumOf(words[0]), NewStream(0)); },
              {"the group has failed"});
  gate.Open();
  EXPECT_EQ(Await(streams[0]), POLYDEV_FAILED);
}

TEST_P(ExposedRank, WaitsForATaskBehindAHostFunctionWithoutHoldingItsCaller) {
  const Gate gate(streams[0]);
  const std::vector<Event> tasks = StartTogether(
      {ranks[0].Bind(SumOf(words[0]), streams[0]), ranks[1].Bind(SumOf(words[1]), streams[1])});
  streams[0].Wait(tasks[0]);
  gate.Open();
  EXPECT_EQ(Await(streams[0]), POLYDEV_OK);
  EXPECT_EQ(ValueOf(words[0]), 3);
}

INSTANTIATE_TEST_SUITE_P(On, ExposedRank, testing::Values("cuda"), NameOfPlatform);

// Counts the waits of 20 ms in which the thread asks whether it is interrupted.
class CountedInterrupt {
 public:
  explicit CountedInterrupt(polydev_status answer) : answer_(answer) {
    const polydev_interrupt interrupt = {[](void* data) {
                                           auto& self = *static_cast<CountedInterrupt*>(data);
                                           ++self.asked_;
                                           return self.answer_;
                                         },
                                         this};
    Check(Api().set_interrupt(&interrupt, nullptr));
  }
  ~CountedInterrupt() { api_.set_interrupt(nullptr, nullptr); }

  int asked() const { return asked_; }

 private:
  const polydev_api& api_ = Api();
  polydev_status answer_;
  int asked_ = 0;
};

TEST(AnExposedStream, GivesUpOnceForAllTheWaitsOfOneCall) {
  Use(PlatformNamed("sim_native"));
  const Stream stream = Stream::Create(Device("sim:0"));
  const Stream host = Stream::Create(Device("cpu"));
  const Gate gate(host);
  const std::vector<Event> outside = {host.Record(), host.Record(), host.Record()};
  const Graph graph = Graph::Capture(stream, [&] {
    for (const Event& event : outside) stream.Wait(event);
  });
  ASSERT_NE(stream.native(), nullptr);
  {
    const CountedInterrupt interrupt(POLYDEV_FAILED);
    graph.Replay(stream);
    EXPECT_EQ(interrupt.asked(), 1);
  }
  gate.Open();
  EXPECT_EQ(Await(stream), POLYDEV_INTERRUPTED);
}

TEST(AnExposedStream, HoldsNoLaterCallAfterOneThatHasFailed) {
  Use(PlatformNamed("sim_native"));
  const Group world = Group::World(Device("sim:0"));
  const Stream stream = Stream::Create(world.device());
  const Stream unrelated = Stream::Create(Device("cpu"));
  const Buffer word = Word(world.device(), 1);
  ASSERT_NE(stream.native(), nullptr);
  const Gate gate(stream);
  {
    const CountedInterrupt interrupt(POLYDEV_FAILED);
    ExpectError(POLYDEV_INTERRUPTED, [&] {
      world.Start(SumOf(word), stream, POLYDEV_RUN_ON_STREAM | POLYDEV_RUN_BLOCKING);
    });
    EXPECT_TRUE(unrelated.Query());
    EXPECT_EQ(interrupt.asked(), 1);
  }
  gate.Open();
  EXPECT_EQ(Await(stream), POLYDEV_INTERRUPTED);
}

TEST(ANativeCaptureWithNativeWork, RefusesAnInputThatLiesInItsScratch) {
  Use(PlatformNamed("sim_native"));
  const Stream stream = Stream::Create(Device("sim:0"));
  const Buffer result = Word(stream.device(), 0);
  Buffer input;
  const auto work = [&] {
    stream.Fill(stream.Allocate(kWord), kWord, int32_t{9});
    input = stream.Allocate(kWord);
    stream.Copy(result, input, kWord);
    stream.CallNative({}, [](void* /*native*/) {});
  };
  ExpectError(POLYDEV_INVALID_STATE, [&] { Graph::Capture(stream, work); },
              {"allocate inputs before the capture"});
}

}  // namespace
}  // namespace polydev::test::model
