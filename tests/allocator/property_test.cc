// Random jobs on several threads, against a model of what must be live and what it must hold.

#include <gtest/gtest.h>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include "tests/support/every_device.h"
#include "tests/support/product.h"
#include "tests/support/system.h"

namespace polydev::test {
namespace {

constexpr int kThreads = 3;
constexpr int kRounds = 6;
constexpr int kSteps = 120;
constexpr uint64_t kPage = 2 * kMiB;

// The live buffers of all threads.
class Model {
 public:
  void Add(const Buffer& buffer) {
    const uint64_t size = (buffer.size() + 255) / 256 * 256;
    const std::lock_guard guard(mutex_);
    const auto [added, fresh] = live_.emplace(buffer.address(), size);
    EXPECT_TRUE(fresh) << "two buffers have one address";
    if (added != live_.begin()) {
      EXPECT_LE(std::prev(added)->first + std::prev(added)->second, added->first);
    }
    if (std::next(added) != live_.end()) {
      EXPECT_LE(added->first + size, std::next(added)->first);
    }
    ++allocations_;
  }

  void Remove(const Buffer& buffer) {
    const std::lock_guard guard(mutex_);
    live_.erase(buffer.address());
  }

  // While no thread works.
  void ExpectToMatch(Device device) {
    std::map<uint64_t, uint64_t> shown;
    uint64_t allocated = 0;
    uint64_t covered = 0;
    for (const polydev_memory_block& block : Allocator(device).Snapshot()) {
      covered += block.bytes;
      if (block.state == POLYDEV_BLOCK_LIVE) allocated += shown[block.address] = block.bytes;
    }
    EXPECT_EQ(shown, live_);
    const polydev_memory_stats stats = Allocator(device).stats();
    const Device::Memory memory = device.memory();
    EXPECT_EQ(stats.allocated, allocated);
    EXPECT_EQ(stats.allocations, allocations_);
    EXPECT_EQ(stats.deferred, 0);
    EXPECT_EQ(stats.reserved, memory.total - memory.free);
    EXPECT_LE(covered, stats.reserved);  // A failed hook may leave pages unmapped.
    EXPECT_GE(stats.peak_reserved, stats.reserved);
    if (recorded_from_) ExpectRecordsToAddUp(device, stats);
    Allocator(device).ResetPeaks();
    Allocator(device).StartRecording(100'000);
    recorded_from_ = allocated;
  }

 private:
  // Only the records know in which order the threads' calls took effect.
  void ExpectRecordsToAddUp(Device device, const polydev_memory_stats& stats) const {
    uint64_t allocated = recorded_from_.value_or(0);
    uint64_t peak = allocated;
    for (const polydev_memory_record& record : Allocator(device).records()) {
      const uint64_t size = (record.bytes + 255) / 256 * 256;
      allocated = record.kind == POLYDEV_MEMORY_ALLOCATE ? allocated + size : allocated - size;
      peak = std::max(peak, allocated);
      ASSERT_EQ(record.allocated, allocated);
      ASSERT_LE(record.reserved, stats.peak_reserved);
    }
    EXPECT_EQ(stats.allocated, allocated);
    EXPECT_EQ(stats.peak_allocated, peak);
  }

  std::optional<uint64_t> recorded_from_;
  std::mutex mutex_;
  std::map<uint64_t, uint64_t> live_;
  uint64_t allocations_ = 0;
};

// One thread's job. Each buffer has a stamp at both ends and in each page, which is read back on a
// random stream just before its release.
class Job {
 public:
  Job(Device device, Model& model, const Stream& shared, uint64_t seed)
      : device_(device),
        model_(model),
        random_(seed),
        streams_{shared, Stream::Create(device), Stream::Create(device)} {}

  void Step() {
    try {
      const uint64_t choice = Below(100);
      if (choice < 45) {
        Allocate();
      } else if (choice < 88) {
        if (!items_.empty()) Free(Below(items_.size()));
      } else if (choice < 92) {
        Allocator(device_).Compact();
      } else if (choice < 94) {
        Allocator(device_).EmptyCache(std::chrono::microseconds(Below(500)));
      } else if (choice < 96) {
        streams_.at(1 + Below(2)) = Stream::Create(device_);
      } else if (choice < 97) {
        pool_ = Pool::Create(device_);
      } else {
        AnyStream().Synchronize();
      }
    } catch (const Error& error) {
      if (error.status() != POLYDEV_OUT_OF_MEMORY)
        ExpectMentions(error.what(), {"a fault injected"});
    }
  }

  void FreeAll() {
    while (!items_.empty()) Free(0);
    pool_ = {};
  }

  // Once the device is idle. Returns how many stamps were checked.
  size_t CheckReads() {
    for (const Read& read : reads_) EXPECT_EQ(read.seen, read.expected);
    return std::exchange(reads_, {}).size();
  }

 private:
  struct Item {
    Buffer buffer;
    uint64_t stamp;
    Event stamped;
  };
  struct Read {
    uint64_t expected;
    uint64_t seen;
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  const Stream& AnyStream() { return streams_.at(Below(streams_.size())); }

  static std::vector<uint64_t> StampOffsets(const Buffer& buffer) {
    std::vector<uint64_t> offsets = {buffer.size() - 8};
    for (uint64_t offset = 0; offset + 8 < buffer.size(); offset += kPage)
      offsets.push_back(offset);
    return offsets;
  }

  void Allocate() {
    const std::array<uint64_t, 4> largest = {1000, kMiB, 4 * kMiB, 12 * kMiB};
    const uint64_t bytes = 8 * (1 + Below(largest.at(Below(4)) / 8));
    const uint64_t kind = Below(12);
    const Buffer buffer = kind == 0 ? Buffer::Uncached(device_, bytes)
                                    : AnyStream().Allocate(bytes, kind == 1 ? pool_ : Pool());
    model_.Add(buffer);
    const Stream& writer = AnyStream();
    const uint64_t stamp = random_();
    for (const uint64_t offset : StampOffsets(buffer)) writer.Fill(buffer.At(offset), 8, stamp);
    items_.push_back({buffer, stamp, writer.Record()});
  }

  void Free(size_t index) {
    std::swap(items_[index], items_.back());
    const Item& item = items_.back();
    const Stream& reader = AnyStream();
    reader.Wait(item.stamped);
    const bool raw = Below(4) == 0;
    if (raw) reader.RecordUse(item.buffer);
    const Buffer source =
        raw ? Buffer::RawMemory(device_).View(item.buffer.address(), item.buffer.size())
            : item.buffer;
    for (const uint64_t offset : StampOffsets(item.buffer)) {
      reads_.push_back({item.stamp, 0});
      reader.Copy(&reads_.back().seen, source.At(offset), 8);
    }
    model_.Remove(item.buffer);
    items_.pop_back();
  }

  const Device device_;
  Model& model_;
  std::mt19937_64 random_;
  std::array<Stream, 3> streams_;
  Pool pool_;
  std::vector<Item> items_;
  std::list<Read> reads_;
};

std::string RandomFaults(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string faults;
  for (const char* hook : {"mem_alloc", "mem_free", "reserve", "unreserve", "page_create",
                           "page_release", "map", "set_access", "unmap"}) {
    for (uint64_t call = 1 + random() % 40; call < 600; call += 1 + random() % 80) {
      faults += std::string(faults.empty() ? "" : ",") + hook +
                (random() % 2 == 0 ? ":oom@" : ":fail@") + std::to_string(call);
    }
  }
  return faults;
}

class Property : public testing::TestWithParam<uint64_t> {};
INSTANTIATE_TEST_SUITE_P(Seed, Property, testing::Range<uint64_t>(0, 16));

TEST_P(Property, NoOverlapNoChangedByteExactStatisticsAndNothingLeft) {
  const uint64_t seed = GetParam();
  UseSim(1, (seed & 8) != 0 ? "stream" : "");
  SetEnv("POLYDEV_SIM_MEMORY", (seed & 4) != 0 ? "96MiB" : "1GiB");
  SetEnv("POLYDEV_ALLOCATOR", (seed & 2) != 0 ? "virtual_memory=off" : "");
  SetEnv("POLYDEV_SIM_FAULTS", (seed & 1) != 0 ? RandomFaults(seed) : "");
  SetEnv("POLYDEV_SIM_DELAY", "100us");
  SetEnv("POLYDEV_SIM_SEED", std::to_string(seed));
  const Device device("sim");
  Model model;
  std::list<Job> jobs;
  for (int i = 0; i < kThreads; ++i)
    jobs.emplace_back(device, model, Stream::Default(device), seed * kThreads + i);

  size_t checked = 0;
  for (int round = 0; round <= kRounds; ++round) {
    std::vector<std::jthread> threads;
    for (Job& job : jobs) {
      threads.emplace_back([&] {
        for (int step = 0; step < kSteps; ++step) job.Step();
        if (round == kRounds) job.FreeAll();
      });
    }
    threads.clear();
    device.Synchronize();
    for (Job& job : jobs) checked += job.CheckReads();
    model.ExpectToMatch(device);
  }
  EXPECT_GT(checked, 1000);

  jobs.clear();
  EXPECT_TRUE(Eventually([&] { return Api().memory_empty_cache(device.get(), 0) == POLYDEV_OK; }));
  ExpectSimIsClean();
}

}  // namespace
}  // namespace polydev::test
