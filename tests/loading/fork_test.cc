#include <gtest/gtest.h>

#include <filesystem>
#include <thread>

#include "tests/support/product.h"

namespace polydev::test {
namespace {

class Forking : public testing::Test {
  void SetUp() override {
    UseSim(2);
    UseFakes({"acme"});
  }
};

void ExpectInChild(const std::function<void()>& body) {
  const Outcome child = Fork(body);
  EXPECT_EQ(child.status, 0) << child.out << child.err;
  EXPECT_EQ(child.err, "");
}

void ExpectWorks(const std::string& place) {
  const Bytes bytes = RandomBytes(5000, 2);
  EXPECT_EQ(Download(Upload(Device(place), bytes)), bytes);
}

// Keeps a thread inside one of the fake plugin's hooks.
class HeldHook {
 public:
  HeldHook(const std::string& hook, const std::function<void()>& call) {
    const size_t before = FakeLog().size();
    SetEnv("FAKE_HOLD", hook + ":" + file_);
    thread_ = std::jthread(call);
    EXPECT_TRUE(Eventually([&] { return FakeLog().find(hook, before) != std::string::npos; }));
  }
  ~HeldHook() { std::filesystem::remove(file_); }

 private:
  std::string file_ = WriteFile(TempFolder() + "/hold", "");
  std::jthread thread_;
};

TEST_F(Forking, AfterParsingAndLoadingTheChildCanUseEveryDevice) {
  polydev_place place;
  Check(Api().place_parse("sim:1", &place));
  ExpectError(POLYDEV_UNAVAILABLE, [] { Device("unknown"); });  // It loads every plugin.
  ExpectInChild([] {
    for (const char* name : {"cpu", "sim:0", "sim:1", "acme"}) ExpectWorks(name);
  });
}

TEST_F(Forking, AStartedDriverGivesAnErrorThatNamesTheCallWhichStartedIt) {
  Device::Count("sim");
  const Device device("sim:0");
  const Stream stream = Stream::Create(device);
  const Buffer buffer = Buffer::Allocate(device, 64);
  const Buffer pinned = Buffer::Pinned(device, 64);
  const Gate gate(stream);
  const Event event = stream.Record();
  ExpectInChild([&] {
    const Stream host = Stream::Default(Device("cpu"));
    char bytes[64];
    const std::vector<std::function<void()>> calls = {[&] { Buffer::Allocate(device, 1); },
                                                      [&] { Buffer::Allocate(Device("sim:1"), 1); },
                                                      [&] { Stream::Create(device); },
                                                      [&] { stream.Fill(buffer, 64, 'x'); },
                                                      [&] { stream.Synchronize(); },
                                                      [&] { stream.Query(); },
                                                      [&] { stream.Record(); },
                                                      [&] { event.Query(); },
                                                      [&] { event.Synchronize(); },
                                                      [&] { device.Synchronize(); },
                                                      [&] { device.memory(); },
                                                      [&] { host.Wait(event); },
                                                      [&] { host.Copy(bytes, buffer, 64); },
                                                      [&] { host.Copy(bytes, pinned, 64); }};
    for (const auto& call : calls)
      ExpectError(POLYDEV_USED_AFTER_FORK, call, {"started by polydev_device_count", "spawn"});
    ExpectWorks("cpu");
    ExpectWorks("acme");
  });
  gate.Open();
  ExpectWorks("sim:0");
}

TEST_F(Forking, WhileAnotherThreadAllocatesTheChildFreesWithoutAHook) {
  const Device device("acme");
  const Bytes bytes = RandomBytes(100, 3);
  Buffer buffer = Upload(device, bytes);
  Stream stream = Stream::Create(device);
  ExpectWorks("cpu");
  {
    const HeldHook held("mem_alloc", [&] { Buffer::Allocate(device, 10 * kMiB); });
    const std::string before = FakeLog();
    ExpectInChild([&] {
      buffer = {};
      stream = {};
      ExpectWorks("cpu");
    });
    EXPECT_EQ(FakeLog(), before);
  }
  EXPECT_EQ(Download(buffer), bytes);
}

TEST_F(Forking, TheChildCountsAnewAndNeverReusesWhatItInherited) {
  const Device cpu("cpu");
  const Pool pool = Pool::Create(cpu);
  Buffer buffer = Buffer::Allocate(cpu, kMiB, pool);
  const Buffer kept = Upload(cpu, Bytes(100, 1));
  ExpectInChild([&] {
    const polydev_address inherited = buffer.address();
    buffer = {};
    EXPECT_EQ(Allocator(cpu).stats().reserved, 0);
    EXPECT_NE(Buffer::Allocate(cpu, kMiB, pool).address(), inherited);
    EXPECT_TRUE(Allocator(cpu).EmptyCache());
    EXPECT_EQ(Download(kept), Bytes(100, 1));
  });
  EXPECT_EQ(Allocator(cpu).stats().allocated, kMiB + 256);
}

TEST_F(Forking, WhileAnotherThreadStartsADriverTheChildDoesNotHang) {
  Api();
  const HeldHook held("init", [] { Device("acme"); });
  ExpectInChild([] {
    ExpectError(POLYDEV_USED_AFTER_FORK, [] { Device("acme"); }, {"polydev_device_find"});
    ExpectWorks("cpu");
  });
}

TEST_F(Forking, CpuBuffersStayQueuedWorkIsDroppedAndWorkersRestart) {
  const Device cpu("cpu");
  const Stream stream = Stream::Create(cpu);
  Buffer buffer = Upload(cpu, Bytes(64, 1));
  const Event finished = stream.Record();
  finished.Synchronize();
  const Gate gate(stream);
  stream.Fill(buffer, 64, uint8_t{2});
  const Event dropped = stream.Record();
  ExpectInChild([&] {
    EXPECT_TRUE(stream.Query());
    EXPECT_TRUE(finished.Query());
    ExpectError(POLYDEV_USED_AFTER_FORK, [&] { dropped.Synchronize(); }, {"dropped"});
    EXPECT_EQ(Download(buffer), Bytes(64, 1));
    stream.Fill(buffer, 64, uint8_t{3});
    stream.Record(dropped).Synchronize();
    ExpectInChild([&] { EXPECT_EQ(Download(buffer), Bytes(64, 3)); });
    buffer = {};
    cpu.Synchronize();
  });
  gate.Open();
  stream.Synchronize();
  EXPECT_EQ(Download(buffer), Bytes(64, 2));
}

// The address sanitizer's own allocator does not survive such a fork.
#ifndef __SANITIZE_ADDRESS__
TEST_F(Forking, AtAnyMomentOfBusyThreadsTheChildCanUseTheSameObjects) {
  const Device cpu("cpu");
  const Stream shared = Stream::Create(cpu);
  const Event event = Event::Create();
  const Buffer buffer = Buffer::Allocate(cpu, 64);
  const auto work = [&] {
    const Buffer temporary = Buffer::Allocate(cpu, 64);
    Stream::Create(cpu).Copy(temporary, buffer, 64);
    shared.Fill(Buffer::Allocate(cpu, 64), 64, 'x');
    shared.Record(event).Query();
    cpu.Synchronize();
  };
  const auto keep_working = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) work();
  };
  const std::jthread threads[] = {std::jthread(keep_working), std::jthread(keep_working)};
  for (int round = 0; round < 200 && !HasFailure(); ++round) ExpectInChild(work);
}
#endif

}  // namespace
}  // namespace polydev::test
