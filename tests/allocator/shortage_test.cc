// What happens before, and when, memory runs out.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <thread>
#include "tests/support/every_device.h"
#include "tests/support/product.h"
#include "tests/support/system.h"

namespace polydev::test {
namespace {

using testing::HasSubstr;
using testing::Not;

// The parameter is the value of virtual_memory.
class Shortage : public testing::TestWithParam<std::string> {
 protected:
  void TearDown() override { ExpectSimIsClean(); }

  static Device Sim(const std::string& memory, const std::string& settings = "") {
    UseSim(1);
    SetEnv("POLYDEV_SIM_MEMORY", memory);
    SetEnv("POLYDEV_ALLOCATOR", "virtual_memory=" + GetParam() + settings);
    return Device("sim");
  }
};
INSTANTIATE_TEST_SUITE_P(, Shortage, testing::Values("on", "off"),
                         [](const auto& value) { return value.param; });

std::string Refusal(Device device, uint64_t bytes) {
  try {
    Buffer::Allocate(device, bytes);
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), POLYDEV_OUT_OF_MEMORY) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "it succeeded";
  return "";
}

std::jthread OpenSoon(const Gate& gate) {
  return std::jthread([&gate] {
    std::this_thread::sleep_for(kMoment);
    gate.Open();
  });
}

TEST_P(Shortage, OfSmallSegmentsIsMetFromALargeOne) {
  const Device device = Sim("64MiB");
  Buffer::Allocate(device, 64 * kMiB);
  const Buffer kept = Buffer::Allocate(device, 2 * kMiB);
  EXPECT_EQ(Download(Upload(device, Bytes{7})), Bytes{7});
}

TEST_P(Shortage, ThatASegmentMeetsDoesNotEndThePaging) {
  const Device device = Sim("1GiB", ",limit=99.9MiB");
  const Buffer buffer = Buffer::Allocate(device, 99 * kMiB + kMiB / 2);
  EXPECT_EQ(Allocator(device).stats().flags, GetParam() == "on" ? POLYDEV_MEMORY_VIRTUAL : 0);
}

TEST_P(Shortage, DoesNotWaitForWhatWasQueuedAfterTheRelease) {
  const Device device = Sim("100MiB");
  const Stream first = Stream::Create(device);
  first.Allocate(80 * kMiB);
  const Gate gate(first);
  EXPECT_EQ(Stream::Create(device).Allocate(80 * kMiB).size(), 80 * kMiB);
}

TEST_P(Shortage, ThatAPoolCausesIsReportedWithoutWaiting) {
  const Device device = Sim("100MiB");
  const Pool pool = Pool::Create(device);
  Buffer::Allocate(device, 80 * kMiB, pool);
  const Stream stream = Stream::Create(device);
  const Gate gate(stream);
  stream.Allocate(kMiB);
  EXPECT_THAT(Refusal(device, 40 * kMiB), HasSubstr("release the pools"));
}

TEST_P(Shortage, IsNotCausedByASmallBlockInALargeSegment) {
  const Device device = Sim("1024MiB");
  Buffer::Allocate(device, 700 * kMiB);
  const Buffer kept = Buffer::Allocate(device, 16 * kMiB);
  EXPECT_EQ(Buffer::Allocate(device, 700 * kMiB).size(), 700 * kMiB);
  EXPECT_EQ(Buffer::Allocate(device, 1008 * kMiB).size(), 1008 * kMiB);
}

TEST_P(Shortage, IsMetFromALargeSegmentAsALastResort) {
  const Device device = Sim("200MiB");
  const Gate gate(Stream::Default(device));
  Buffer::Allocate(device, 200 * kMiB);
  EXPECT_EQ(Buffer::Allocate(device, 16 * kMiB).size(), 16 * kMiB);
}

TEST_P(Shortage, WaitsForMemoryThatAnotherStreamStillUses) {
  const Device device = Sim("100MiB");
  const Stream a = Stream::Create(device);
  for (const Stream& b : {Stream::Create(device), Stream::Create(Device("cpu"))}) {
    for (const bool allocated_on_b : {false, b.device() == device}) {
      const Gate gate(b);
      uint8_t seen = 0;
      Buffer buffer = (allocated_on_b ? b : a).Allocate(80 * kMiB);
      b.Copy(buffer, "\1", 1);
      b.Copy(&seen, buffer, 1);
      buffer = {};
      const std::jthread opener = OpenSoon(gate);
      a.Fill(a.Allocate(80 * kMiB), 1, uint8_t{2});
      EXPECT_EQ(seen, 1);
    }
  }
}

TEST_P(Shortage, FindsABufferThatAFinishedHostFunctionHeld) {
  const Device device = Sim("100MiB");
  const Stream stream = Stream::Create(device);
  const Gate gate(stream);
  stream.CallHost([held = Buffer::Allocate(device, 80 * kMiB)] {});
  const Event event = stream.Record();
  gate.Open();
  event.Synchronize();
  EXPECT_EQ(Buffer::Allocate(device, 80 * kMiB).size(), 80 * kMiB);
}

TEST_P(Shortage, MovesMemoryBetweenTheCachePoolsAndUncachedBuffers) {
  const Device device = Sim("100MiB");
  for (int round = 0; round < 2; ++round) {
    Buffer::Allocate(device, 80 * kMiB);
    Buffer::Uncached(device, 80 * kMiB);
    Buffer::Allocate(device, 80 * kMiB);
    Buffer::Allocate(device, 80 * kMiB, Pool::Create(device));
  }
  EXPECT_EQ(Allocator(device).stats().peak_reserved, 80 * kMiB);
}

TEST_P(Shortage, UsesTheLastBytesOfADeviceOfAnySize) {
  const Device device = Sim("5000KiB");
  const Buffer first = Buffer::Allocate(device, 4 * kMiB);
  EXPECT_EQ(Buffer::Allocate(device, 900 * uint64_t{1024}).size(), 900 * 1024);
}

TEST_P(Shortage, IsReportedWithAllFiguresAndTheNextSmallRequestSucceeds) {
  const Device device = Sim("100MiB");
  const Buffer kept = Buffer::Allocate(device, 10 * kMiB);
  const Buffer small = Buffer::Allocate(device, kMiB);
  Buffer::Allocate(device, 30 * kMiB);
  const std::string report = Refusal(device, 200 * kMiB);
  ExpectMentions(report,
                 {"sim:0", "Requested 200 MiB, allocated 11 MiB, reserved 12 MiB, pending 0 bytes",
                  "held by graphs and pools 0 bytes",
                  "largest free block 1 MiB, free 88 MiB, total 100 MiB", "Ask for less"});
  for (const char* advice : {"POLYDEV_", "Reset the graphs", "Other processes", "Release buffers"})
    EXPECT_THAT(report, Not(HasSubstr(advice)));
  EXPECT_EQ(Download(Upload(device, Bytes{1})), Bytes{1});
}

TEST_P(Shortage, DoesNotWaitForEverAndSaysWhatItWaitedFor) {
  SetEnv("POLYDEV_TIMEOUT", "0.05");
  const Device device = Sim("100MiB");
  const Buffer kept = Buffer::Allocate(device, 30 * kMiB);
  const Stream stream = Stream::Create(device);
  const Gate gate(stream);
  stream.Fill(Buffer::Allocate(device, 40 * kMiB), 1, 'x');
  ExpectMentions(Refusal(device, 50 * kMiB),
                 {"allocated 30 MiB, reserved 70 MiB, pending 40 MiB", "POLYDEV_TIMEOUT"});
  EXPECT_THAT(Refusal(device, 80 * kMiB), Not(HasSubstr("POLYDEV_TIMEOUT")))
      << "no wait could have helped";
}

TEST_P(Shortage, BlamesAPoolThatHoldsTheMemory) {
  const Device device = Sim("100MiB");
  const Pool pool = Pool::Create(device);
  Buffer::Allocate(device, 60 * kMiB, pool);
  ExpectMentions(Refusal(device, 60 * kMiB),
                 {"held by graphs and pools 60 MiB", "release the pools"});
}

TEST_P(Shortage, AtTheLimitNamesIt) {
  const Device device = Sim("100MiB", ",limit=40%");
  EXPECT_EQ(Allocator(device).stats().limit, 40 * kMiB);
  Buffer::Allocate(device, 30 * kMiB);
  const Buffer most = Buffer::Allocate(device, 36 * kMiB);
  ExpectMentions(Refusal(device, 6 * kMiB),
                 {"limit 40 MiB", "Raise the limit in POLYDEV_ALLOCATOR"});
  ExpectError(POLYDEV_OUT_OF_MEMORY, [&] { Buffer::Uncached(device, 6 * kMiB); }, {"limit"});
  const Buffer rest = Buffer::Allocate(device, 4 * kMiB);
  EXPECT_EQ(Allocator(device).stats().peak_reserved, 40 * kMiB);
}

TEST(Advice, SuggestsVirtualMemoryOnlyWhereItWouldHelp) {
  SetEnv("POLYDEV_SIM_MEMORY", "32MiB");
  SetEnv("POLYDEV_ALLOCATOR", "virtual_memory=off");
  for (const bool has_table : {true, false}) {
    UseSim(1, has_table ? "" : "virtual_memory");
    const Outcome child = Fork([&] {
      const Device device("sim");
      Buffer::Allocate(device, 32 * kMiB);
      Buffer freed = Buffer::Allocate(device, 16 * kMiB);
      const Buffer kept = Buffer::Allocate(device, 4 * kMiB);
      freed = {};
      const std::string report = Refusal(device, 20 * kMiB);
      ExpectMentions(report, {"28 MiB is free but lies between live buffers"});
      EXPECT_EQ(report.find("virtual_memory=on") != std::string::npos, has_table);
    });
    EXPECT_EQ(child.status, 0) << child.out << child.err;
  }
}

TEST(LostDevice, IsNotReportedAsOutOfMemory) {
  UseSim(1);
  SetEnv("POLYDEV_SIM_FAULTS", "page_create:lost@2");
  const Device device("sim");
  const Buffer first = Buffer::Allocate(device, 1);
  ExpectError(POLYDEV_DEVICE_LOST, [&] { Buffer::Allocate(device, 4 * kMiB); });
  ExpectError(POLYDEV_DEVICE_LOST, [&] { Buffer::Allocate(device, 1); });
}

}  // namespace
}  // namespace polydev::test
