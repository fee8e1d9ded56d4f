// What a program may do with memory during a capture.
#include "tests/model/directed.h"

namespace polydev::test::model {
namespace {

using Capture = PlatformTest;

TEST_P(Capture, KeepsAnInputThatWasAllocatedAfterScratchWasReleased) {
  const Stream stream = NewStream();
  const Buffer from_scratch = Word(device(), 0);
  const Buffer from_input = Word(device(), 0);
  Buffer input;
  const Graph graph = Graph::Capture(stream, [&] {
    Buffer scratch = stream.Allocate(kWord);
    stream.Fill(scratch, kWord, int32_t{-1});
    stream.Copy(from_scratch, scratch, kWord);
    scratch = {};
    input = stream.Allocate(kWord);
    stream.Copy(from_input, input, kWord);
  });
  for (const int32_t value : {1, 2}) {
    stream.Fill(input, kWord, value);
    for (int replay = 0; replay < 2; ++replay) {
      graph.Replay(stream);
      stream.Synchronize();
      EXPECT_EQ(ValueOf(from_scratch), -1);
      EXPECT_EQ(ValueOf(from_input), value);
      EXPECT_EQ(ValueOf(input), value);
    }
  }
}

TEST_P(Capture, SurvivesTheReleaseOfABufferThatPinsTheCallersMemory) {
  static std::array<char, 4096> memory;
  const Stream stream = NewStream();
  const Buffer word = Word(device(), 1);
  Buffer pin = Buffer::Pinned(device(), memory.size(), memory.data());
  const Graph graph = Graph::Capture(stream, [&] {
    pin = {};
    stream.Fill(word, kWord, int32_t{2});
  });
  graph.Replay(stream);
  device().Synchronize();
  EXPECT_EQ(ValueOf(word), 2);
  if (!GetParam().starts_with("sim")) return;
  EXPECT_EQ(SimCount(device(), "violations"), 0);
  EXPECT_EQ(SimCount(device(), "unpin"), 1) << "the memory is unlocked once the capture has ended";
}

TEST(NativeCapture, PutsOffUnlockingTheCallersMemoryUntilItsEnd) {
  static std::array<char, 4096> memory;
  Use(PlatformNamed("sim_native"));
  const Device device("sim:0");
  Buffer pin = Buffer::Pinned(device, memory.size(), memory.data());
  const Graph graph = Graph::Capture(Stream::Create(device), [&] {
    pin = {};
    EXPECT_EQ(SimCount(device, "unpin"), 0);
  });
  device.Synchronize();
  EXPECT_EQ(SimCount(device, "unpin"), 1);
}

INSTANTIATE_TEST_SUITE_P(On, Capture,
                         testing::Values("cpu", "sim_native", "sim_without_graph",
                                         "sim_without_virtual_memory", "cuda"),
                         NameOfPlatform);

}  // namespace
}  // namespace polydev::test::model
