// Moving pages, and doing without them.

#include <gtest/gtest.h>
#include <algorithm>
#include <cstring>
#include "tests/support/every_device.h"
#include "tests/support/product.h"
#include "tests/support/system.h"

namespace polydev::test {
namespace {

class Pages : public testing::Test {
 protected:
  void TearDown() override { ExpectSimIsClean(); }

  static Device Sim(const std::string& memory = "1GiB") {
    UseSim(2);
    SetEnv("POLYDEV_SIM_MEMORY", memory);
    return Device("sim:0");
  }
};

// Allocates twice `count` blocks of 4 MiB and frees every other one. The rest start with their
// index.
std::vector<Buffer> Comb(Device device, size_t count) {
  std::vector<Buffer> all(2 * count);
  for (Buffer& buffer : all) buffer = Buffer::Allocate(device, 4 * kMiB);
  std::vector<Buffer> kept;
  for (size_t i = 0; i < count; ++i)
    Stream::Default(device).Fill(kept.emplace_back(all[2 * i + 1]), 4 * kMiB, uint64_t{i});
  all.clear();
  device.Synchronize();
  return kept;
}

void ExpectIntact(const std::vector<Buffer>& comb) {
  for (size_t i = 0; i < comb.size(); ++i) {
    EXPECT_EQ(comb[i].address(), comb[0].address() + 8 * kMiB * i);
    const std::vector<uint64_t> expected(4 * kMiB / 8, i);
    EXPECT_EQ(std::memcmp(Download(comb[i]).data(), expected.data(), 4 * kMiB), 0) << i;
  }
}

TEST_F(Pages, OfAFullDeviceGatherForOneLargeBlock) {
  const Device device = Sim("64MiB");
  const std::vector<Buffer> comb = Comb(device, 8);
  EXPECT_EQ(device.memory().free, 0);
  Stream::Default(device).Fill(Buffer::Allocate(device, 32 * kMiB), 32 * kMiB, uint8_t{0xff});
  ExpectIntact(comb);
  EXPECT_EQ(SimCount(device, "page_create"), 32);
  EXPECT_EQ(Allocator(device).stats().page_operations,
            SimCount(device, "map") + SimCount(device, "unmap"));
}

TEST_F(Pages, AreGatheredByCompactOnEitherBackend) {
  for (const Device device : {Sim(), Device("cpu")}) {
    const Allocator allocator(device);
    const std::vector<Buffer> comb = Comb(device, 5);
    EXPECT_EQ(allocator.stats().largest_free, 4 * kMiB);
    EXPECT_EQ(allocator.Compact(), 20 * kMiB);
    EXPECT_EQ(allocator.stats().largest_free, 20 * kMiB);
    EXPECT_EQ(allocator.stats().peak_reserved, 40 * kMiB);
    EXPECT_EQ(allocator.Compact(), 0);
    const uint64_t operations = allocator.stats().page_operations;
    Stream::Default(device).Fill(Buffer::Allocate(device, 20 * kMiB), 20 * kMiB, uint8_t{0xff});
    EXPECT_EQ(allocator.stats().page_operations, operations);
    ExpectIntact(comb);
  }
}

TEST_F(Pages, StayUnderRunningWorkAndNewOnesAreCreated) {
  const Device device = Sim();
  const Allocator allocator(device);
  const Stream stream = Stream::Default(device);
  Buffer busy = stream.Allocate(4 * kMiB);
  const Buffer wall = stream.Allocate(2 * kMiB);
  const Gate gate(stream);
  stream.Fill(Buffer::RawMemory(device).At(busy.address()), 4 * kMiB, 'x');
  busy = {};
  EXPECT_EQ(allocator.Compact(), 0);
  const Buffer large = stream.Allocate(6 * kMiB);
  EXPECT_FALSE(allocator.EmptyCache(kMoment));
  EXPECT_EQ(SimCount(device, "unmap"), 0);
  EXPECT_EQ(allocator.stats().reserved, 12 * kMiB);
  gate.Open();
  stream.Synchronize();
  const Buffer later = stream.Allocate(6 * kMiB);
  EXPECT_EQ(SimCount(device, "unmap"), 2);
  EXPECT_EQ(allocator.stats().reserved, 14 * kMiB);
}

TEST_F(Pages, ThatHaveFinishedMoveThoughTheirNeighboursHaveNot) {
  const Device device = Sim();
  const Stream stream = Stream::Default(device);
  Buffer finished = stream.Allocate(8 * kMiB);
  Buffer busy = stream.Allocate(2 * kMiB);
  const Buffer wall = stream.Allocate(2 * kMiB);
  finished = {};
  stream.Synchronize();
  const Gate gate(stream);
  stream.Fill(busy, 2 * kMiB, 'x');
  busy = {};
  const Buffer large = stream.Allocate(12 * kMiB);
  EXPECT_EQ(Allocator(device).stats().reserved, 16 * kMiB);
}

TEST_F(Pages, AreReachedByAPeerBeTheyOldNewOrMoved) {
  const Device owner = Sim();
  const Device peer("sim:1");
  const Stream stream = Stream::Create(peer);
  const Buffer copy = stream.Allocate(64);
  uint8_t value = 0;
  const auto expect_reached = [&](const Buffer& buffer) {
    const Buffer end = buffer.View(buffer.size() - 64, 64);
    Stream::Default(owner).Fill(end, 64, ++value);
    stream.Wait(Stream::Default(owner));
    stream.Copy(copy, end, 64);
    stream.Synchronize();
    EXPECT_EQ(Download(copy), Bytes(64, value));
  };
  const std::vector<Buffer> comb = Comb(owner, 3);
  const Buffer pooled = Buffer::Allocate(owner, kMiB, Pool::Create(owner));
  expect_reached(comb[0]);
  expect_reached(pooled);
  EXPECT_GT(Allocator(owner).Compact(), 0);
  expect_reached(Buffer::Allocate(owner, 8 * kMiB));
  expect_reached(Buffer::Allocate(owner, 100 * kMiB));
  expect_reached(Buffer::Uncached(owner, 64));
  EXPECT_EQ(SimCount(peer, "peer_copy"), value);
}

TEST_F(Pages, GiveWayToSegmentsIfTheDriverRefusesTheAddresses) {
  SetEnv("POLYDEV_SIM_ADDRESSES", "1GiB");
  const Device device = Sim("16GiB");
  const Buffer buffer = Buffer::Allocate(device, 2048 * kMiB);
  const Buffer end = buffer.View(buffer.size() - 8, 8);
  Stream::Default(device).Fill(end, 8, uint8_t{3});
  EXPECT_EQ(Download(end), Bytes(8, 3));
  EXPECT_EQ(SimCount(device, "allocations"), 1);
  EXPECT_EQ(Allocator(device).stats().flags, 0);
}

TEST_F(Pages, GiveWayToSegmentsIfTheAddressesRunOut) {
  SetEnv("POLYDEV_SIM_ADDRESSES", "64MiB");
  const Device device = Sim("64MiB");
  const std::vector<Buffer> comb = Comb(device, 8);
  Stream::Default(device).Fill(Buffer::Allocate(device, 32 * kMiB), 32 * kMiB, 'x');
  EXPECT_EQ(SimCount(device, "allocations"), 1);
  ExpectIntact(comb);
}

TEST_F(Pages, AreNotUsedIfTheVariableSaysSo) {
  SetEnv("POLYDEV_ALLOCATOR", "virtual_memory=off");
  const Device device = Sim();
  const std::vector<Buffer> comb = Comb(device, 2);
  EXPECT_EQ(Allocator(device).Compact(), 0);
  EXPECT_EQ(Allocator(device).stats().flags, 0);
  EXPECT_EQ(SimCount(device, "reserve"), 0);
}

// Each hook fails at each of its first calls in a job that creates, moves and releases pages.
TEST(FailingHooks, GiveAnErrorAndLoseNothing) {
  UseSim(1);
  for (const std::string hook :
       {"page_size", "page_create", "map", "set_access", "unmap", "page_release", "unreserve"}) {
    int failures = 0;
    for (int call = 1; call <= 12; ++call) {
      SetEnv("POLYDEV_SIM_FAULTS", hook + ":fail@" + std::to_string(call));
      const Outcome child = Fork([&] {
        const Device device("sim");
        const auto insist = [&](const auto& step) {
          try {
            step();
          } catch (const Error& error) {
            std::puts(error.what());
            step();
          }
        };
        std::vector<Buffer> buffers(4);
        for (Buffer& buffer : buffers) insist([&] { buffer = Upload(device, Bytes(3 * kMiB, 1)); });
        buffers[0] = buffers[2] = {};
        device.Synchronize();
        insist([&] { buffers[0] = Upload(device, Bytes(9 * kMiB, 2)); });
        EXPECT_TRUE(Download(buffers[1]) == Bytes(3 * kMiB, 1));
        EXPECT_EQ(Allocator(device).stats().reserved, SimCount(device, "pages") * 2 * kMiB);
        buffers.clear();
        insist([&] { Allocator(device).EmptyCache(); });
        ExpectSimIsClean();
      });
      EXPECT_EQ(child.status, 0) << hook << " " << call << child.out << child.err;
      failures +=
          static_cast<int>(child.out.find("a fault injected into " + hook) != std::string::npos);
    }
    EXPECT_GT(failures, 0) << hook;
  }
}

}  // namespace
}  // namespace polydev::test
