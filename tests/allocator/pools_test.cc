// What graphs and private pools cost, and where their memory goes afterwards.

#include <gtest/gtest.h>
#include <vector>
#include "tests/support/every_device.h"
#include "tests/support/product.h"
#include "tests/support/system.h"

namespace polydev::test {
namespace {

// The parameter names the tables that sim hides.
class Pools : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    UseSim(1, GetParam());
    SetEnv("POLYDEV_SIM_MEMORY", "256MiB");
    device = Device("sim");
    stream = Stream::Create(device);
  }
  void TearDown() override {
    stream = {};
    ExpectSimIsClean();
  }

  Graph WithScratch(uint64_t bytes, uint64_t pool_id = 0) const {
    return Graph::Capture(stream, [&] { stream.Fill(stream.Allocate(bytes), 1, 'x'); }, 0, pool_id);
  }
  polydev_memory_stats Stats() const { return Allocator(device).stats(); }

  Device device;
  Stream stream;
};
INSTANTIATE_TEST_SUITE_P(, Pools, testing::Values("", "virtual_memory", "graph"),
                         [](const auto& hidden) {
                           return hidden.param.empty() ? "with_all_tables"
                                                       : "without_" + hidden.param;
                         });

TEST_P(Pools, OfManySmallGraphsCostWhatTheyHold) {
  std::vector<Graph> graphs(500);
  for (Graph& graph : graphs) graph = WithScratch(256);
  EXPECT_LE(Stats().pooled, graphs.size() * 2 * 256);
  EXPECT_EQ(Stats().reserved, 2 * kMiB);
  EXPECT_LE(SimCount(device, "reservations"), 1);
}

TEST_P(Pools, OfAReleasedGraphServeTheNextCapture) {
  for (int step = 0; step < 20; ++step) {
    stream.Allocate(1024);
    WithScratch(64 * kMiB).Replay(stream);
    device.Synchronize();
  }
  EXPECT_LE(Stats().peak_reserved, 66 * kMiB);
  EXPECT_EQ(Stats().pooled, 0);
}

TEST_P(Pools, OfAReleasedGraphServeEagerBuffersWithoutADriverCall) {
  WithScratch(64 * kMiB);
  const polydev_memory_stats before = Stats();
  const Buffer buffer = stream.Allocate(64 * kMiB);
  EXPECT_EQ(Stats().page_operations, before.page_operations);
  EXPECT_EQ(Stats().segment_operations, before.segment_operations);
}

TEST_P(Pools, TakeTheCacheOfAFullDeviceDuringACapture) {
  stream.Allocate(200 * kMiB);
  WithScratch(180 * kMiB).Replay(stream);
  device.Synchronize();
  EXPECT_EQ(Stats().peak_reserved, 200 * kMiB);
}

TEST_P(Pools, GrowInPlace) {
  stream.Allocate(60 * kMiB);
  std::vector<Graph> graphs;
  for (uint64_t bytes = 4 * kMiB; bytes <= 60 * kMiB; bytes += 4 * kMiB)
    graphs.push_back(WithScratch(bytes, 7));
  EXPECT_EQ(Stats().pooled, 60 * kMiB);
  EXPECT_EQ(Stats().reserved, 60 * kMiB);
}

TEST_P(Pools, BorrowNothingThatQueuedWorkStillUses) {
  const Gate gate(stream);
  const polydev_address busy = stream.Allocate(4 * kMiB).address();
  EXPECT_NE(Stream::Create(device).Allocate(4 * kMiB, Pool::Create(device)).address(), busy);
}

TEST_P(Pools, GiveBackBusyMemoryToItsOwnStreamAlone) {
  const Stream other = Stream::Create(device);
  const Gate gate(stream);
  const polydev_address busy = stream.Allocate(4 * kMiB, Pool::Create(device)).address();
  const Buffer elsewhere = other.Allocate(4 * kMiB);
  EXPECT_NE(elsewhere.address(), busy);
  EXPECT_EQ(stream.Allocate(4 * kMiB).address(), busy);
}

TEST_P(Pools, KeepTheirFreeMemoryWhenTheCacheIsEmptied) {
  const Graph graph = WithScratch(256);
  EXPECT_TRUE(Allocator(device).EmptyCache());
  EXPECT_EQ(Stats().reserved, 2 * kMiB);
  graph.Replay(stream);
  stream.Synchronize();
}

}  // namespace
}  // namespace polydev::test
