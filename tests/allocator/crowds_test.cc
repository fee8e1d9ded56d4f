// Memory is still found among more blocks and streams than a quick search looks at.

#include <gtest/gtest.h>
#include <list>
#include <vector>
#include "tests/support/every_device.h"
#include "tests/support/product.h"
#include "tests/support/system.h"

namespace polydev::test {
namespace {

// Returns every other one of twice `count` buffers, and releases the rest.
std::vector<Buffer> Fragment(const Stream& stream, size_t count, uint64_t bytes) {
  std::vector<Buffer> buffers(2 * count);
  for (Buffer& buffer : buffers) buffer = stream.Allocate(bytes);
  for (size_t i = 0; i < buffers.size(); i += 2) buffers[i] = {};
  return buffers;
}

TEST(Crowds, OfFreeBlocksAllGiveUpTheirPages) {
  UseSim(1);
  const Device device("sim");
  const Stream stream = Stream::Create(device);
  std::vector<Buffer> buffers = Fragment(stream, 600, 2 * kMiB);
  stream.Synchronize();
  for (int i = 0; i < 200; ++i) buffers.push_back(stream.Allocate(6 * kMiB));
  EXPECT_EQ(Allocator(device).stats().peak_reserved, 2400 * kMiB);
}

TEST(Crowds, OfUnfinishedBlocksDoNotHideFinishedOnesFromAnotherStream) {
  UseSim(1);
  const Device device("sim");
  const Stream stream = Stream::Create(device);
  std::vector<Buffer> buffers = Fragment(stream, 1000, kMiB);
  std::vector<Buffer> later(500);
  stream.Synchronize();
  const Gate gate(stream);
  for (size_t i = 0; i < 1000; i += 2) buffers[i] = stream.Allocate(kMiB);
  for (size_t i = 0; i < 1000; i += 2) buffers[i] = {};
  const Stream other = Stream::Create(device);
  for (Buffer& buffer : later) buffer = other.Allocate(kMiB);
  EXPECT_EQ(Allocator(device).stats().peak_reserved, 2000 * kMiB);
}

TEST(Crowds, OfBusyStreamsDoNotHideAnIdleOnesMemoryInAShortage) {
  UseSim(1);
  SetEnv("POLYDEV_SIM_MEMORY", "100MiB");
  SetEnv("POLYDEV_TIMEOUT", "5");
  const Device device("sim");
  std::vector<Stream> streams(50);
  std::vector<Buffer> buffers;
  for (Stream& stream : streams) {
    stream = Stream::Create(device);
    buffers.push_back(stream.Allocate(2 * kMiB));
  }
  const polydev_address idle = buffers[0].address();
  buffers[0] = {};
  std::list<Gate> gates;
  for (size_t i = 1; i < streams.size(); ++i) {
    gates.emplace_back(streams[i]);
    buffers[i] = {};
  }
  EXPECT_EQ(Stream::Create(device).Allocate(2 * kMiB).address(), idle);
}

TEST(Crowds, OfStreamsPassOneBlockOn) {
  UseSim(1);
  const Device device("sim");
  std::vector<Stream> streams(100);
  for (Stream& stream : streams) {
    stream = Stream::Create(device);
    stream.Allocate(8 * kMiB);
  }
  EXPECT_EQ(Allocator(device).stats().peak_reserved, 8 * kMiB);
}

}  // namespace
}  // namespace polydev::test
