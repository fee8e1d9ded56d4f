// A call through the public API allocates nothing and takes no global lock.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <thread>

#include "tests/support/product.h"

namespace {
thread_local int allocations = 0;
}  // namespace

// Exported, so that they serve the library too.
#pragma GCC visibility push(default)
[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
#pragma GCC visibility pop

namespace polydev::test {
namespace {

int AllocationsOf(const std::function<void()>& call) {
  const int before = allocations;
  call();
  return allocations - before;
}

void UseNullPlugin() {
  UseFakes({});
  SetEnv("POLYDEV_PLUGIN_PATH",
         DataPath("tools/bench/libpolydev_null.so") + ":" + FakePath("acme"));
}

TEST(HotPath, OnANativeStreamAllocatesNothing) {
  UseNullPlugin();
  const Device device("null");
  const Stream stream = Stream::Default(device);
  const Buffer buffer = Buffer::Allocate(device, 128);
  const Buffer raw = Buffer::RawMemory(device);
  ASSERT_GT(AllocationsOf([&] { Stream::Create(device); }), 0)
      << "the library's allocations are not counted";
  EXPECT_EQ(AllocationsOf([&] {
              for (int i = 0; i < 1000; ++i) {
                stream.Copy(buffer, buffer.At(64), 64);
                Stream().Copy(raw.At(64), &i, sizeof i);
                stream.Query();
              }
            }),
            0);
}

// Calls `round` until it has met its largest backlog, and then expects it to allocate nothing.
void ExpectSteadyState(const std::function<void()>& round) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // Under a sanitizer nothing is recycled, so that it sees each object's end.
  EXPECT_GT(AllocationsOf(round), 0);
#else
  int rounds_without = 0;
  for (int i = 0; i < 500 && rounds_without < 50; ++i)
    rounds_without = AllocationsOf(round) == 0 ? rounds_without + 1 : 0;
  EXPECT_EQ(rounds_without, 50);
#endif
}

TEST(HotPath, OfEventsAllocatesNothing) {
  const Device device("cpu");
  const Stream first = Stream::Create(device);
  const Stream second = Stream::Create(device);
  ExpectSteadyState([&] {
    const Event event = first.Record();
    second.Wait(event);
    event.Query();
    second.Synchronize();
  });
}

TEST(HotPath, OfCollectivesAllocatesNothing) {
  const std::vector<Group> ranks = Group::Local("cpu:0");
  const Buffer word = Upload(Device("cpu"), Bytes(4));
  const polydev_collective sum = ranks[0].Bind({POLYDEV_ALL_REDUCE, word, word, 1, POLYDEV_INT32});
  ExpectSteadyState([&] {
    for (const uint32_t flags :
         std::array<uint32_t, 3>{0, POLYDEV_RUN_ON_STREAM, POLYDEV_RUN_BLOCKING}) {
      polydev_event* task = nullptr;
      Check(Api().collectives_run(&sum, 1, flags, &task));
      Check(Api().event_synchronize(task, POLYDEV_FOREVER));
      Api().event_release(task);
    }
  });
}

TEST(HotPath, OnAnEmulatedStreamAllocatesNothing) {
  const Device device("cpu");
  const Stream stream = Stream::Default(device);
  const Buffer buffer = Buffer::Allocate(device, 128);
  const polydev_host_kernel_entry entry = {
      "k", [](auto*, auto*, uint32_t) -> polydev_status { return POLYDEV_OK; }};
  const Kernel kernel =
      Module::Load(device, POLYDEV_FORMAT_HOST_FUNCTIONS, &entry, sizeof entry).Find("k");
  const auto round = [&] {
    for (int i = 0; i < 300; ++i) {
      stream.Copy(buffer, buffer.At(64), 64);
      stream.Fill(buffer, 64, i);
      stream.Launch(kernel, Grid(), {Updates(buffer), Value(i)});
    }
    while (!stream.Query()) std::this_thread::yield();
  };
  {
    const Gate gate(stream);  // The queue grows to its largest backlog once.
    for (int i = 0; i < 4000; ++i) stream.Fill(buffer, 64, i);
  }
  stream.Synchronize();
  for (int i = 0; i < 20; ++i) EXPECT_EQ(AllocationsOf(round), 0) << i;
}

TEST(HotPath, OfCachedBuffersAllocatesNothing) {
  const Stream stream = Stream::Default(Device("cpu"));
  std::array<Buffer, 50> live;
  const auto round = [&] {
    for (size_t i = 0; i < 5000; ++i)
      live.at(i * 7 % live.size()) = stream.Allocate(1 + i % 100 * 9999);
    live = {};
  };
  for (int i = 0; i < 3; ++i) round();
  EXPECT_EQ(AllocationsOf(round), 0);
}

TEST(HotPath, OfCachedBuffersGoesOnWhileAnotherThreadIsInTheDriver) {
  UseFakes({"acme"});
  const Stream stream = Stream::Default(Device("acme"));
  const Buffer first = stream.Allocate(100);
  const std::string hold = WriteFile(TempFolder() + "/hold", "");
  const std::string before = FakeLog();
  SetEnv("FAKE_HOLD", "mem_alloc:" + hold);
  const std::jthread grower([&] { stream.Allocate(10 * kMiB); });
  EXPECT_TRUE(Eventually([&] { return FakeLog() != before; }));
  EXPECT_EQ(stream.Allocate(100).address(), first.address() + 256);
  std::filesystem::remove(hold);
}

TEST(HotPath, GoesOnWhileAnotherBackendHangsInItsStart) {
  UseNullPlugin();
  const std::string hold = WriteFile(TempFolder() + "/hold", "");
  SetEnv("FAKE_HOLD", "init:" + hold);
  Api();
  const std::jthread starter([] { Device("acme"); });
  EXPECT_TRUE(Eventually([] { return FakeLog().ends_with("init\n"); }));
  EXPECT_FALSE(Stream::Default(Device("null")).Record().Query());
  EXPECT_EQ(Download(Upload(Device("cpu"), Bytes{1})), Bytes{1});
  std::filesystem::remove(hold);
}

}  // namespace
}  // namespace polydev::test
