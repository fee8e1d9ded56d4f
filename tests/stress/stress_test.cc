// Threads, streams, allocation, graphs, collectives and faults on `sim`, all at once.
// STRESS_SECONDS and STRESS_SEED choose a run.

#include <malloc.h>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <random>
#include <thread>
#include "tests/support/every_device.h"

namespace polydev::test {
namespace {

using Random = std::mt19937_64;
constexpr std::chrono::seconds kPatience(60);

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

// A buffer, all of whose bytes are `value` once `ready` has completed.
struct Parcel {
  Buffer buffer;
  Event ready;
  uint8_t value = 0;
};

class Job {
 public:
  // Each step checks its bytes, unless a fault gives it an error.
  void Work(uint64_t seed) {
    Random random(seed);
    const Stream stream = Stream::Create(Device("sim", static_cast<int32_t>(seed % 2)));
    for (int step = 0; step < 40; ++step) {
      try {
        const uint64_t choice = random() % 16;
        if (choice < 9) PassOn(stream, random);
        if (choice >= 9 && choice < 12) Replay(stream, random);
        if (choice == 12 || choice == 13) Reduce(random);
        if (choice == 14) Allocator(stream.device()).Compact();
        if (choice == 15) Allocator(stream.device()).EmptyCache(Timeout(0));
        ++done;
      } catch (const Error& error) {
        EXPECT_NE(error.status(), POLYDEV_TIMED_OUT) << error.what();
        EXPECT_NE(error.status(), POLYDEV_INVALID_ARGUMENT) << error.what();
        ++failed;
        Api().stream_synchronize(stream.get(), POLYDEV_FOREVER);
      }
    }
  }

  void Settle() {
    mailbox_ = {};
    groups_.clear();
    for (const Device& device : {Device("cpu"), Device("sim:0"), Device("sim:1")})
      EXPECT_TRUE(Eventually(
          [&] { return Api().device_synchronize(device.get(), 1'000'000'000) == POLYDEV_OK; }));
    ExpectSimIsClean();
  }

  std::atomic<uint64_t> done = 0;
  std::atomic<uint64_t> failed = 0;

 private:
  static void ExpectAll(const Stream& stream, const Buffer& buffer, uint8_t value) {
    const Buffer host = Buffer::Pinned(stream.device(), buffer.size());
    stream.Copy(host, buffer, buffer.size());
    stream.Synchronize(kPatience);
    EXPECT_EQ(std::memcmp(host.data(), Bytes(host.size(), value).data(), host.size()), 0);
  }

  // Leaves a parcel for any thread and device, and takes over the one that was there.
  void PassOn(const Stream& stream, Random& random) {
    Parcel parcel = {stream.Allocate(1 + random() % (uint64_t{1} << random() % 23)),
                     {},
                     static_cast<uint8_t>(random())};
    stream.Fill(parcel.buffer, parcel.buffer.size(), parcel.value);
    parcel.ready = stream.Record();
    {
      const std::lock_guard guard(mailbox_lock_);
      std::swap(parcel, mailbox_.at(random() % mailbox_.size()));
    }
    if (!parcel.buffer) return;
    const Buffer mine = stream.Allocate(parcel.buffer.size());
    stream.Wait(parcel.ready);
    stream.Copy(mine, std::exchange(parcel.buffer, {}), mine.size());
    if (random() % 2 == 0) ExpectAll(stream, mine, parcel.value);
  }

  static void Replay(const Stream& stream, Random& random) {
    const Stream side = Stream::Create(stream.device());
    const Buffer result = stream.Allocate(4 + random() % 65536);
    const auto value = static_cast<uint8_t>(random());
    const Graph graph = Graph::Capture(stream, [&] {
      const Buffer scratch = stream.Allocate(result.size());
      stream.Draw(scratch, 1, POLYDEV_DRAW_UNIFORM_F32);
      side.Wait(stream);
      side.Fill(scratch, scratch.size(), value);
      stream.Wait(side);
      stream.Copy(result, scratch, result.size());
    });
    graph.Replay(stream);
    graph.Replay(stream);
    ExpectAll(stream, result, value);
  }

  // A group that has failed is made anew.
  void Reduce(Random& random) {
    const std::lock_guard guard(groups_lock_);
    const std::vector<Group> groups =
        groups_.empty() ? Group::Local("sim:0,1") : std::exchange(groups_, {});
    const uint64_t count = 1 + random() % 300000;
    std::vector<Stream> streams;
    std::vector<Buffer> buffers;
    std::vector<Collective> sums;
    for (const Group& group : groups) {
      const Stream& stream = streams.emplace_back(Stream::Create(group.device()));
      const Buffer& buffer = buffers.emplace_back(stream.Allocate(count));
      stream.Fill(buffer, count, static_cast<uint8_t>(2 + group.rank()));
      sums.push_back(
          group.Bind({POLYDEV_ALL_REDUCE, buffer, buffer, count, POLYDEV_UINT8}, stream));
    }
    for (const Event& task : StartTogether(sums)) task.Synchronize(kPatience);
    for (size_t rank = 0; rank < groups.size(); ++rank) ExpectAll(streams[rank], buffers[rank], 5);
    groups_ = groups;
  }

  std::mutex mailbox_lock_;
  std::array<Parcel, 8> mailbox_;
  std::mutex groups_lock_;
  std::vector<Group> groups_;
};

// Ever sparser, so that they strike all through a run of any length.
std::string Faults(Random& random) {
  std::string rules;
  for (const std::string rule : {"copy:fail", "fill:fail", "page_create:oom", "mem_alloc:oom",
                                 "map:fail", "event_record:fail", "stream_wait_event:fail",
                                 "graph_launch:fail", "capture_end:fail", "pinned_allocate:oom"}) {
    for (uint64_t call = 10 + random() % 20; call < 100'000'000;
         call += call / 8 + 20 + random() % 100)
      rules.append(rule).append("@" + std::to_string(call) + ",");
  }
  return rules;
}

struct Usage {
  int64_t threads = std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  int64_t descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  uint64_t heap = mallinfo2().uordblks + mallinfo2().hblkhd;  // 0 under a sanitizer.
  uint64_t resident = 0;

  Usage() {
    malloc_trim(0);
    std::ifstream("/proc/self/statm") >> resident >> resident;
    resident *= getpagesize();
  }
  void Print(const char* when) const {
    std::printf("%s: %ld threads, %ld descriptors, %lu KiB of heap, %lu KiB resident\n", when,
                threads, descriptors, heap >> 10, resident >> 10);
  }
};

class Stress : public testing::TestWithParam<const char*> {};

TEST_P(Stress, KeepsItsDataAndStaysFlat) {
  const std::chrono::seconds length(Setting("STRESS_SECONDS", 4));
  alarm(length.count() + 170);
  mallopt(M_TRIM_THRESHOLD, 1 << 17);  // Or each thread's arena keeps megabytes that are free.
  Random random(Setting("STRESS_SEED", 1));
  UseSim(2, GetParam());
  SetEnv("POLYDEV_SIM_DELAY", "20us");
  SetEnv("POLYDEV_SIM_FAULTS", Faults(random));
  SetEnv("POLYDEV_TIMEOUT", "60");
  SetEnv("POLYDEV_LOG", "error");
  Api();  // ThreadSanitizer does not see that dlopen orders the threads that call it.
  Job job;
  const auto round = [&] {
    std::array<std::jthread, 4> threads;
    for (size_t i = 0; i < threads.size(); ++i)
      threads.at(i) = std::jthread(&Job::Work, &job, random() << 1 | i % 2);
    threads = {};
    job.Settle();
  };
  const auto end = std::chrono::steady_clock::now() + length;
  for (int i = 0; i < 5 && !HasFailure(); ++i) round();
  const Usage first;
  do {
    round();
  } while (!HasFailure() && std::chrono::steady_clock::now() < end);

  // A default stream starts its thread at its first use, and the thread of a released one ends
  // soon.
  EXPECT_TRUE(Eventually([&] { return Usage().threads <= first.threads + 3; }));
  const Usage last;
  first.Print("after five rounds");
  last.Print("at the end");
  std::printf("%lu steps, and %lu that a fault ended\n", job.done.load(), job.failed.load());
  EXPECT_EQ(last.descriptors, first.descriptors);
  EXPECT_LE(last.heap, first.heap + kMiB);
  EXPECT_TRUE(last.heap == 0 || last.resident <= first.resident + 16 * kMiB);
  EXPECT_GT(job.failed, 0);
  EXPECT_GT(job.done, job.failed);
}

INSTANTIATE_TEST_SUITE_P(, Stress, testing::Values("", "stream,virtual_memory,peer,random"),
                         [](const auto& hidden) {
                           return hidden.index == 0 ? "native" : "emulated";
                         });

}  // namespace
}  // namespace polydev::test
