// Who gets released memory, and when: streams, private pools, pinned and uncached buffers.

#include <gtest/gtest.h>
#include <cstring>
#include <thread>
#include "tests/support/every_device.h"
#include "tests/support/product.h"
#include "tests/support/system.h"

namespace polydev::test {
namespace {

POLYDEV_TEST_ON(Reuse, AllKinds());

bool Overlap(polydev_address address, uint64_t size, const Buffer& buffer) {
  return address < buffer.address() + buffer.size() && buffer.address() < address + size;
}

TEST_P(Reuse, IsAtOnceOnTheBlocksOwnStream) {
  const Stream stream = Stream::Create(device);
  const Gate gate(stream);
  Buffer buffer = stream.Allocate(4 * kMiB);
  const polydev_address address = buffer.address();
  Bytes seen(2);
  stream.Fill(buffer, 1, uint8_t{1});
  stream.Copy(seen.data(), buffer, 1);
  buffer = {};
  buffer = stream.Allocate(4 * kMiB);
  EXPECT_EQ(buffer.address(), address);
  EXPECT_EQ(Allocator(device).stats().reserved, 4 * kMiB);
  stream.Fill(buffer, 1, uint8_t{2});
  stream.Copy(&seen[1], buffer, 1);
  gate.Open();
  stream.Synchronize();
  EXPECT_EQ(seen, (Bytes{1, 2}));
}

TEST_P(Reuse, OnAnotherStreamComesOnlyAfterTheWorkBeforeTheFree) {
  const Stream first = Stream::Create(device);
  const Stream second = Stream::Create(device);
  const Gate gate(first);
  const polydev_address address = first.Allocate(4 * kMiB).address();  // No operation names it.
  const Buffer early = second.Allocate(4 * kMiB);
  EXPECT_FALSE(Overlap(address, 4 * kMiB, early));
  EXPECT_EQ(Allocator(device).stats().reserved, 8 * kMiB);
  gate.Open();
  first.Synchronize();
  EXPECT_EQ(second.Allocate(4 * kMiB).address(), address);
}

TEST_P(Reuse, WaitsForASlowCopyOnAnotherStream) {
  const Stream a = Stream::Create(device);
  const Stream b = Stream::Create(device);
  Buffer p = a.Allocate(kMiB);
  a.Fill(p, kMiB, uint8_t{1});
  b.Wait(a);
  const Gate gate(b);
  Bytes seen(kMiB);
  b.Copy(seen.data(), p, kMiB);
  const polydev_address address = p.address();
  p = {};
  EXPECT_EQ(Allocator(device).stats().allocated, 0);
  EXPECT_EQ(Allocator(device).stats().deferred, kMiB);
  a.Fill(a.Allocate(kMiB), kMiB, uint8_t{2});
  a.Synchronize();
  gate.Open();
  b.Synchronize();
  EXPECT_TRUE(seen == Bytes(kMiB, 1));
  EXPECT_EQ(Allocator(device).stats().deferred, 0);
  EXPECT_EQ(a.Allocate(kMiB).address(), address);
}

TEST_P(Reuse, MakesAnotherStreamFollowTheEarlierOwnersWork) {
  const Stream home = Stream::Create(device);
  const Stream other = Stream::Create(device);
  const Gate gate(home);
  home.Fill(home.Allocate(64), 64, uint8_t{1});
  const Buffer buffer = home.Allocate(64);
  other.Fill(buffer, 64, uint8_t{2});
  std::this_thread::sleep_for(kMoment);
  gate.Open();
  device.Synchronize();
  EXPECT_EQ(Download(buffer), Bytes(64, 2));
}

TEST_P(Reuse, RespectsAUseThatTheCallerRecords) {
  const Stream home = Stream::Create(device);
  const Stream other = Stream::Create(device);
  Buffer buffer = home.Allocate(4 * kMiB);
  const polydev_address address = buffer.address();
  other.RecordUse(buffer.View(8, 8));
  other.Synchronize();  // The use lasts until the release.
  const Gate gate(other);
  other.Fill(Buffer::RawMemory(device).At(address), 64, 'x');
  buffer = {};
  const Buffer early = home.Allocate(4 * kMiB);
  EXPECT_FALSE(Overlap(address, 4 * kMiB, early));
  gate.Open();
  other.Synchronize();
  EXPECT_EQ(home.Allocate(4 * kMiB).address(), address);
  ExpectError(POLYDEV_INVALID_ARGUMENT, [&] { other.RecordUse(Buffer::RawMemory(device)); },
              {"raw memory"});
}

TEST_P(Reuse, OutlivesTheBlocksStream) {
  polydev_address address = 0;
  for (int round = 0; round < 50; ++round) {
    Stream stream = Stream::Create(device);
    const Buffer buffer = stream.Allocate(4 * kMiB);
    stream.Fill(buffer, 64, 'x');
    stream = {};
    if (round == 0) address = buffer.address();
    EXPECT_EQ(buffer.address(), address);
    device.Synchronize();
  }
}

TEST_P(Reuse, OfAPoolsMemoryIsByThatPoolAlone) {
  const Allocator allocator(device);
  const Stream stream = Stream::Create(device);
  Pool pool = Pool::Create(device);
  const polydev_address address = stream.Allocate(4 * kMiB, pool).address();
  stream.Fill(Buffer::RawMemory(device).At(address), 64, uint8_t{5});
  stream.Synchronize();
  EXPECT_FALSE(Overlap(address, 4 * kMiB, stream.Allocate(4 * kMiB)));
  EXPECT_FALSE(Overlap(address, 4 * kMiB, stream.Allocate(4 * kMiB, Pool::Create(device))));
  allocator.Compact();
  allocator.EmptyCache();
  EXPECT_EQ(allocator.stats().reserved, 4 * kMiB);
  EXPECT_EQ(allocator.stats().pooled, 4 * kMiB);

  Buffer again = stream.Allocate(64, pool);
  pool = {};
  allocator.EmptyCache();
  EXPECT_EQ(allocator.stats().pooled, 4 * kMiB + (again.address() == address ? 0 : 2 * kMiB));
  EXPECT_EQ(Download(Buffer::RawMemory(device).View(address, 64)), Bytes(64, 5));
  again = {};
  allocator.EmptyCache();
  EXPECT_EQ(allocator.stats().reserved, 0);
}

TEST_P(Reuse, OfPinnedMemoryWaitsForItsCopies) {
  const Stream stream = Stream::Create(device);
  const Buffer target = stream.Allocate(kMiB);
  const Gate gate(stream);
  Buffer pinned = Buffer::Pinned(device, kMiB);
  const void* first = std::memset(pinned.data(), 1, kMiB);
  stream.Copy(target, pinned, kMiB);
  pinned = {};
  const Buffer next = Buffer::Pinned(device, kMiB);
  std::memset(next.data(), 2, kMiB);
  gate.Open();
  stream.Synchronize();
  EXPECT_TRUE(Download(target) == Bytes(kMiB, 1));
  EXPECT_EQ(Buffer::Pinned(device, kMiB).data(), first);
  EXPECT_EQ(Allocator(device).stats().pinned_allocated, kMiB);
  EXPECT_EQ(Allocator(device).stats().allocated, kMiB);
}

TEST_P(Reuse, NeverHappensToUncachedMemory) {
  const Allocator allocator(device);
  const Stream stream = Stream::Create(device);
  const Gate gate(stream);
  Buffer buffer = Buffer::Uncached(device, 1000);
  EXPECT_EQ(buffer.info().flags, POLYDEV_BUFFER_UNCACHED);
  EXPECT_EQ(buffer.View(1, 1).info().flags, POLYDEV_BUFFER_UNCACHED);
  stream.Fill(buffer, 1000, 'x');
  buffer = {};
  EXPECT_EQ(allocator.stats().reserved, 1024);
  gate.Open();
  stream.Synchronize();
  EXPECT_EQ(allocator.stats().reserved, 0);
  EXPECT_EQ(allocator.stats().segment_operations, 2);
}

TEST(HostMemory, MayBeTouchedAtOnceUnlessAStreamIsNamed) {
  const Device cpu("cpu");
  const Gate gate(Stream::Default(cpu));
  Stream().Fill(Buffer::Allocate(cpu, 64), 64, uint8_t{1});
  const Buffer buffer = Buffer::Allocate(cpu, 64);
  std::memset(buffer.data(), 2, 64);
  gate.Open();
  EXPECT_EQ(Download(buffer), Bytes(64, 2));
}

TEST(PinnedMemory, IsLockedWithoutRoundingToAPowerOfTwo) {
  UseSim(1);
  const Device device("sim");
  std::vector<Buffer> buffers(8);
  for (int round = 0; round < 2; ++round) {
    for (Buffer& buffer : buffers) buffer = Buffer::Pinned(device, 130 * kMiB);
    EXPECT_EQ(SimCount(device, "pinned_bytes"), 1040 * kMiB);
    for (Buffer& buffer : buffers) buffer = {};
  }
  EXPECT_EQ(SimCount(device, "pinned_allocate"), 8);
  ExpectSimIsClean();
}

TEST(WrappedStream, IsNotCalledAfterItsWrapperAndItsUseStillCounts) {
  UseSim(1);
  const Device device("sim");
  const polydev_sim_table& driver = SimDriver(device);
  for (const bool own_stream : {false, true}) {
    void* native = driver.stream_create(driver.ordinal);
    Stream wrapper = Stream::Wrap(device, native);
    const Gate gate(wrapper);
    Buffer p = own_stream ? wrapper.Allocate(4 * kMiB) : Buffer::Allocate(device, 4 * kMiB);
    Buffer q = own_stream ? wrapper.Allocate(4 * kMiB) : Buffer::Allocate(device, 4 * kMiB);
    const polydev_address address = p.address();
    wrapper.Fill(p, 64, 'x');
    wrapper.Fill(q, 64, 'x');
    wrapper = {};
    p = {};
    const Buffer early = Buffer::Allocate(device, 4 * kMiB);
    EXPECT_FALSE(Overlap(address, 4 * kMiB, early));
    gate.Open();
    driver.stream_destroy(native);
    q = {};
    EXPECT_EQ(Buffer::Allocate(device, 8 * kMiB).address(), address);
    Allocator(device).EmptyCache();
  }
  ExpectSimIsClean();
}

TEST(Descriptor, IsRefusedIfItsPartsDisagree) {
  UseSim(2);
  const Device device("sim:0");
  const Stream foreign = Stream::Create(Device("sim:1"));
  const Pool pool = Pool::Create(device);
  const auto refused = [&](polydev_buffer_desc desc, const std::string& part) {
    desc.size = sizeof desc;
    desc.bytes = 1;
    ExpectError(POLYDEV_INVALID_ARGUMENT, [&] { Buffer::Create(desc); }, {part});
  };
  refused({.device = device.get(), .stream = foreign.get()}, "a stream of sim:1");
  refused({.stream = foreign.get(), .pool = pool.get()}, "a pool of sim:0");
  refused({.flags = POLYDEV_BUFFER_UNCACHED, .pool = pool.get()}, "pool");
  refused({.flags = POLYDEV_BUFFER_PINNED, .pool = pool.get()}, "pool");
  EXPECT_EQ(Buffer::Allocate(Device(), 1, pool).device(), device);
}

TEST(ReusedMemory, OnAnotherStreamDoesNotWaitForWhatFollowedTheRelease) {
  UseSim(1);
  const Device device("sim");
  const Stream home = Stream::Create(device);
  const Stream other = Stream::Create(device);
  const uint64_t address = home.Allocate(kMiB).address();
  const Buffer reused = home.Allocate(kMiB);
  ASSERT_EQ(reused.address(), address);
  const Gate gate(home);
  other.Fill(reused, kMiB, 'x');
  other.Synchronize(std::chrono::seconds(10));
}

}  // namespace
}  // namespace polydev::test
