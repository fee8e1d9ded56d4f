#include <gtest/gtest.h>

#include <sstream>
#include <thread>

#include "tests/support/product.h"

namespace polydev::test {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr int kRuns = 25;  // Each takes ten times as long, and is checked far more closely.
#else
constexpr int kRuns = 200;
#endif

// The only thing that such a program may be told is that it has left work behind.
void ExpectCleanExits(const std::string& place) {
  UseSim(1);
  UseFakes({"acme"});
  for (int run = 0; run < kRuns; ++run) {
    const Outcome outcome = Execute({DataPath("tests/loading/careless_exit"), place});
    std::istringstream lines(outcome.out + outcome.err);
    for (std::string line; std::getline(lines, line);)
      ASSERT_TRUE(line.starts_with("polydev warning: at exit, work that was queued")) << line;
    ASSERT_EQ(outcome.status, 0) << "run " << run;
  }
}

TEST(Exit, IsCleanWithStaticObjectsAndBusyThreadsOnCpu) { ExpectCleanExits("cpu"); }
TEST(Exit, IsCleanWithStaticObjectsAndBusyThreadsOnSim) { ExpectCleanExits("sim"); }
TEST(Exit, IsCleanWithStaticObjectsAndBusyThreadsOnSevenHooks) { ExpectCleanExits("acme"); }

TEST(Exit, AStaticDestructorReachesNoDriver) {
  UseFakes({"acme"});
  const Outcome child = Fork([] {
    const Device device("acme");
    static const Buffer buffer = Buffer::Allocate(device, 1);
    (void)std::atexit([] {
      polydev_stream* stream = nullptr;
      if (Api().stream_create(nullptr, &stream) == POLYDEV_SHUTTING_DOWN)
        std::puts(Api().last_error());
    });
  });
  EXPECT_EQ(child.status, 0);
  EXPECT_EQ(child.out, "polydev_stream_create: the process is exiting\n");
  EXPECT_EQ(FakeLog(), "acme loaded\nacme init\nacme device_open\nacme mem_alloc\n");
}

TEST(Exit, IsCleanWhenTheMainThreadNeverCalledPolydev) {
  const Outcome child = Fork([] {
    std::jthread([] {
      const Device cpu("cpu");
      static const Buffer buffer = Buffer::Allocate(cpu, 16 * kMiB);
      static const Bytes host(16 * kMiB);
      for (int i = 0; i < 100; ++i) Stream().Copy(buffer, host.data(), host.size());
    }).join();
  });
  EXPECT_EQ(child.status, 0) << child.err;
}

TEST(Exit, IsNotHeldUpByAHookThatHangs) {
  UseSim(1, "stream");
  SetEnv("POLYDEV_SIM_FAULTS", "copy:hang");
  const Outcome child = Fork([] {
    const Device device("sim");
    Stream::Default(device).Copy(Buffer::Allocate(device, 1), "x", 1);
    EXPECT_TRUE(Eventually([&] { return SimCount(device, "copy") == 1; }));
  });
  EXPECT_EQ(child.status, 0) << child.err;
  ExpectMentions(child.err, {"at exit", "stream 1 of sim:0 was dropped"});
}

TEST(Exit, MayBeCalledByAHostFunction) {
  const Outcome child = Fork([] {
    Stream::Default(Device("cpu")).CallHost([] { std::exit(7); });
    for (;;) std::this_thread::sleep_for(kMoment);
  });
  EXPECT_EQ(child.status, 7) << child.err;
}

}  // namespace
}  // namespace polydev::test
