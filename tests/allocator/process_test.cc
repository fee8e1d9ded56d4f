// The allocator and the rest of its process: ulimit, exit, and what pauses a device's frees.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <thread>
#include "tests/support/every_device.h"
#include "tests/support/product.h"
#include "tests/support/system.h"

namespace polydev::test {
namespace {

// A sanitizer's shadow memory does not fit under these limits.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

// Leaves the process `room` beyond what the field of /proc/self/status says that it has.
void LimitProcess(int resource, const std::string& field, uint64_t room) {
  const std::string status = ReadFile("/proc/self/status");
  rlimit limit = {};
  ASSERT_EQ(getrlimit(resource, &limit), 0);
  limit.rlim_cur = std::stoull(status.substr(status.find(field) + field.size())) * 1024 + room;
  ASSERT_EQ(setrlimit(resource, &limit), 0);
}

bool CanMap(uint64_t bytes, int protection) {
  void* memory =
      mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

TEST(Ulimit, OnAddressesIsLeftToTheProgram) {
  const Device cpu("cpu");
  const uint64_t memory = cpu.memory().total;
  LimitProcess(RLIMIT_AS, "VmSize:", memory + 1024 * kMiB);
  const Buffer buffer = Buffer::Allocate(cpu, 1024);
  EXPECT_TRUE(CanMap(memory, PROT_NONE));
}

void ExpectToKeepTo(int resource, const std::string& field, const std::string& command) {
  const Device cpu("cpu");
  LimitProcess(resource, field, 512 * kMiB);
  EXPECT_LE(cpu.memory().free, 512 * kMiB);
  Buffer::Allocate(cpu, 300 * kMiB);
  Buffer kept = Buffer::Allocate(cpu, 350 * kMiB);  // The cache makes way.
  ExpectError(POLYDEV_OUT_OF_MEMORY, [&] { Buffer::Allocate(cpu, 200 * kMiB); }, {command});
  EXPECT_TRUE(CanMap(64 * kMiB, PROT_READ | PROT_WRITE)) << "the refused request keeps nothing";
  kept = {};
  EXPECT_EQ(Buffer::Allocate(cpu, 200 * kMiB).size(), 200 * kMiB);
}

TEST(Ulimit, OnAddressesIsNamedWhenItRefusesMemory) {
  ExpectToKeepTo(RLIMIT_AS, "VmSize:", "ulimit -v");
}

TEST(Ulimit, OnDataIsNamedWhenItRefusesMemory) {
  ExpectToKeepTo(RLIMIT_DATA, "VmData:", "ulimit -d");
}

#endif

bool IsRefusedForExit() {
  polydev_device* device = nullptr;
  return Api().device_find("sim:0", &device) == POLYDEV_SHUTTING_DOWN;
}

// At exit graphs are no longer destroyed, so the driver may still use any memory that looks free.
TEST(ExitDuringEmptyCache, GivesNothingBackToTheDriver) {
  for (const char* hidden : {"", "virtual_memory"}) {
    UseSim(1, hidden);
    const Outcome child = Fork([] {
      static const polydev_sim_table* driver = nullptr;
      static std::thread* emptier = nullptr;
      static std::latch inside(1);
      (void)std::atexit([] {
        emptier->join();
        std::printf("%d",
                    static_cast<int>(driver->count(0, "unmap") + driver->count(0, "mem_free")));
      });
      const Device device("sim");
      driver = &SimDriver(device);
      const Stream stream = Stream::Default(device);
      stream.Allocate(4 * kMiB);
      // Emptying the cache drops a finished host function, which stays in its destructor until
      // exit.
      const Gate gate(stream);
      stream.CallHost([stay = std::shared_ptr<void>(nullptr, [](void*) {
                         inside.count_down();
                         Eventually(IsRefusedForExit);
                       })] {});
      const Event ended = stream.Record();
      gate.Open();
      ended.Synchronize();
      ASSERT_FALSE(inside.try_wait());
      emptier = new std::thread([device] { Api().memory_empty_cache(device.get(), 0); });
      inside.wait();
    });
    EXPECT_EQ(child.status, 0) << child.err;
    EXPECT_EQ(child.out, "0") << hidden;
  }
}

// A capture pauses the frees of sim, as a running collective pauses those of a GPU.
class PausedFrees : public testing::TestWithParam<std::string> {
 protected:
  // Leaves 300 MiB of a device of 512 MiB in the cache, below a live buffer.
  void FillCache() {
    UseSim(1, GetParam());
    SetEnv("POLYDEV_SIM_MEMORY", "512MiB");
    device = Device("sim");
    const Buffer cached = Buffer::Allocate(device, 300 * kMiB);
    kept = Buffer::Allocate(device, 2 * kMiB);
  }

  // Runs `body` while another thread captures. The capture ends when `end` is counted down.
  void BesideCapture(const std::function<void(std::latch& end)>& body) const {
    std::latch begun(1);
    std::latch end(1);
    const std::jthread capturer([&] {
      Graph::Capture(Stream::Create(device), [&] {
        begun.count_down();
        end.wait();
      });
    });
    begun.wait();
    body(end);
  }

  Device device;
  Buffer kept;
};
INSTANTIATE_TEST_SUITE_P(, PausedFrees, testing::Values("", "virtual_memory"),
                         [](const auto& hidden) {
                           return hidden.param.empty() ? "pages" : "segments";
                         });

TEST_P(PausedFrees, AreWaitedForRatherThanReportedAsOutOfMemory) {
  FillCache();
  BesideCapture([&](std::latch& end) {
    const std::jthread ender([&] {
      std::this_thread::sleep_for(5 * kMoment);
      end.count_down();
    });
    EXPECT_EQ(Buffer::Allocate(device, 400 * kMiB).size(), 400 * kMiB);
  });
}

TEST_P(PausedFrees, AreWaitedForUntilTheTimeoutAtMost) {
  SetEnv("POLYDEV_TIMEOUT", "0.1");
  FillCache();
  BesideCapture([&](std::latch& end) {
    ExpectError(POLYDEV_OUT_OF_MEMORY, [&] { Buffer::Allocate(device, 400 * kMiB); },
                {"a collective or a capture", "POLYDEV_TIMEOUT"});
    end.count_down();
  });
}

TEST_P(PausedFrees, AreNotWaitedForByTheCaptureThatPausedThem) {
  SetEnv("POLYDEV_TIMEOUT", "5");
  FillCache();
  const Stream stream = Stream::Create(device);
  Graph::Capture(stream, [&] {
    ExpectError(POLYDEV_OUT_OF_MEMORY, [&] { stream.Allocate(400 * kMiB); },
                {"empty it before the capture"});
  });
}

}  // namespace
}  // namespace polydev::test
