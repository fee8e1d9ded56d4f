// Statistics, snapshots, records and saved traces.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <filesystem>
#include <thread>
#include "tests/support/every_device.h"
#include "tests/support/product.h"
#include "tests/support/system.h"

namespace polydev::test {
namespace {

POLYDEV_TEST_ON(Statistics, AllKinds());

TEST_P(Statistics, FollowAllocationsAndResets) {
  const Allocator allocator(device);
  const Buffer four = Buffer::Allocate(device, 4 * kMiB);
  Buffer::Allocate(device, 8 * kMiB);
  EXPECT_EQ(allocator.stats().allocated, 4 * kMiB);
  EXPECT_EQ(allocator.stats().peak_allocated, 12 * kMiB);
  EXPECT_EQ(allocator.stats().allocations, 2);
  allocator.EmptyCache();
  allocator.ResetPeaks(POLYDEV_PEAK_ALLOCATED);
  EXPECT_EQ(allocator.stats().allocated, 4 * kMiB);
  EXPECT_EQ(allocator.stats().peak_allocated, 4 * kMiB);
  EXPECT_EQ(allocator.stats().peak_reserved, 12 * kMiB);
  allocator.ResetPeaks(POLYDEV_PEAK_RESERVED);
  EXPECT_EQ(allocator.stats().peak_reserved, 4 * kMiB);
  ExpectError(POLYDEV_INVALID_ARGUMENT, [&] { allocator.ResetPeaks(0); }, {"names no peak"});
}

TEST_P(Statistics, CountASmallBufferAs256BytesAndAnEmptyOneAsNone) {
  const Allocator allocator(device);
  const Buffer small = Buffer::Allocate(device, 4);
  EXPECT_EQ(allocator.stats().allocated, 256);
  const Buffer empty = Buffer::Allocate(device, 0);
  ExpectError(POLYDEV_OUT_OF_MEMORY, [&] { Buffer::Allocate(device, SIZE_MAX); });
  EXPECT_EQ(allocator.stats().allocated, 256);
  EXPECT_EQ(allocator.stats().peak_allocated, 256);
}

TEST_P(Statistics, ShowNothingReservedOnceAllIsFreedAndTheCacheEmptied) {
  for (const uint64_t bytes : {uint64_t{1}, kMiB, 5 * kMiB + 1}) {
    const Stream stream = Stream::Create(device);
    stream.Copy(Buffer::Allocate(device, bytes), Buffer::Pinned(device, bytes), bytes);
  }
  const Allocator allocator(device);
  EXPECT_GT(allocator.stats().reserved, 5 * kMiB);
  EXPECT_GT(allocator.stats().pinned_reserved, 5 * kMiB);
  EXPECT_TRUE(allocator.EmptyCache());
  EXPECT_EQ(allocator.stats().reserved, 0);
  EXPECT_EQ(allocator.stats().pinned_reserved, 0);
  EXPECT_THAT(allocator.Snapshot(), testing::IsEmpty());
}

class OnSim : public testing::Test {
 protected:
  void SetUp() override {
    UseSim(2);
    device = Device("sim:1");
    allocator = Allocator(device);
  }

  Device device;
  Allocator allocator;
};

TEST_F(OnSim, ASnapshotAndASummaryShowEachBlock) {
  const Stream stream = Stream::Create(device);
  const Buffer live = stream.Allocate(1000);
  const Stream other = Stream::Create(device);
  const Gate gate(other);
  other.Fill(stream.Allocate(kMiB), 1, 'x');

  const std::vector<polydev_memory_block> blocks = allocator.Snapshot();
  ASSERT_EQ(blocks.size(), 3);
  const auto expect_block = [&](size_t index, uint32_t state, uint64_t offset, uint64_t bytes) {
    EXPECT_EQ(blocks[index].state, state);
    EXPECT_EQ(blocks[index].address, live.address() + offset);
    EXPECT_EQ(blocks[index].bytes, bytes);
  };
  expect_block(0, POLYDEV_BLOCK_LIVE, 0, 1024);
  expect_block(1, POLYDEV_BLOCK_PENDING, 1024, kMiB);
  expect_block(2, POLYDEV_BLOCK_FREE, 1024 + kMiB, kMiB - 1024);
  EXPECT_EQ(blocks[0].requested, 1000);
  EXPECT_NE(blocks[0].stream, 0);

  const std::string summary = allocator.Summary();
  for (const char* line :
       {"Memory of sim:1, cached in pages", "reserved +2 MiB +2 MiB",
        "up to 1 KiB +1 +1 KiB +0 +- +0 +-", "up to 1 MiB +0 +- +1 +1 MiB +1 +1023 KiB"}) {
    EXPECT_THAT(summary, testing::ContainsRegex(line));
  }
}

TEST_F(OnSim, RecordsAreKeptWhileSwitchedOn) {
  const Stream stream = Stream::Create(device);
  const Buffer before = stream.Allocate(1);
  allocator.StartRecording();
  const polydev_address address = stream.Allocate(1000).address();
  allocator.StopRecording();
  stream.Allocate(1);

  const std::vector<polydev_memory_record> records = allocator.records();
  ASSERT_EQ(records.size(), 2);
  for (const polydev_memory_record& record : records) {
    EXPECT_EQ(record.id, 2);
    EXPECT_EQ(record.address, address);
    EXPECT_EQ(record.bytes, 1000);
    EXPECT_EQ(record.stream, allocator.Snapshot()[0].stream);
    EXPECT_EQ(record.reserved, 2 * kMiB);
  }
  EXPECT_EQ(records[0].kind, POLYDEV_MEMORY_ALLOCATE);
  EXPECT_EQ(records[0].allocated, 1280);
  EXPECT_EQ(records[1].kind, POLYDEV_MEMORY_FREE);
  EXPECT_EQ(records[1].allocated, 256);
  EXPECT_LT(records[0].time_ns, records[1].time_ns);
}

TEST_F(OnSim, OnlyTheLatestRecordsAreKept) {
  allocator.StartRecording(5);
  for (uint64_t bytes = 1; bytes <= 100; ++bytes) Buffer::Allocate(device, bytes);
  std::vector<uint64_t> sizes;
  for (const polydev_memory_record& record : allocator.records()) sizes.push_back(record.bytes);
  EXPECT_THAT(sizes, testing::ElementsAre(98, 99, 99, 100, 100));
  ExpectError(POLYDEV_INVALID_ARGUMENT, [&] { allocator.StartRecording(UINT64_MAX); }, {"at most"});
  EXPECT_EQ(allocator.records().size(), 5);
}

TEST_F(OnSim, ASavedTraceReplaysToTheSamePeakEvenIfItsStartIsLost) {
  const std::string path = TempFolder() + "/job.trace";
  for (const uint64_t most : {1000, 3}) {
    allocator.StartRecording(most);
    const Buffer kept = Buffer::Allocate(device, kMiB);
    Buffer early = Stream::Create(device).Allocate(2 * kMiB);
    Buffer::Allocate(device, 4 * kMiB);
    early = {};
    allocator.SaveTrace(path);
    EXPECT_TRUE(ReadFile(path).starts_with("# polydev-trace 1\n"));
    const Outcome outcome = Polydev({"replay", path, "--device", "sim", "--json"});
    ExpectMentions(outcome.out + outcome.err, {"\"peak_live\": " + std::to_string(7 * kMiB)});
  }
}

TEST_F(OnSim, SavingATraceFailsClearlyAndLeavesNothingBehind) {
  const std::string folder = TempFolder();
  ExpectError(POLYDEV_FAILED, [&] { allocator.SaveTrace(folder + "/none/x"); },
              {folder + "/none/x", "No such file"});
  EXPECT_THROW(allocator.SaveTrace(folder), Error);
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

TEST_F(OnSim, NoCallOpensADeviceThatIsNotUsed) {
  Upload(device, Bytes{1});
  std::jthread([] {
    for (const Allocator& each :
         {Allocator(), Allocator(Device("sim:0")), Allocator(Device("sim:1"))}) {
      each.EmptyCache();
      each.Compact();
      each.ResetPeaks();
      each.Summary();
      EXPECT_EQ(each.stats().reserved, 0);
    }
    EXPECT_NE(Buffer::Pinned(Device(), 64).data(), nullptr);
  }).join();
  EXPECT_EQ(SimCount(Device("sim:0"), "device_open"), 0);
}

}  // namespace
}  // namespace polydev::test
