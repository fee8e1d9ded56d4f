// Sizes beyond 32 bits, and beyond the shared memory.

#include <sched.h>
#include <sys/prctl.h>
#include <algorithm>
#include <sstream>
#include "tests/collective/ranks.h"

namespace polydev::test {
namespace {

uint64_t SharedBytes() {
  std::istringstream maps(ReadFile("/proc/self/maps"));
  for (std::string line; std::getline(maps, line);) {
    if (line.find("polydev-group") != std::string::npos)
      return std::stoull(line.substr(line.find('-') + 1), nullptr, 16) -
             std::stoull(line, nullptr, 16);
  }
  return UINT64_MAX;
}

void ExpectSumOfBytes(const Group& group, uint64_t size) {
  Bytes bytes(size, 1);
  bytes.back() = 2;
  group.Run({POLYDEV_ALL_REDUCE, bytes.data(), bytes.data(), size, POLYDEV_UINT8});
  EXPECT_EQ(std::ranges::count(bytes, group.size()), size - 1);
  EXPECT_EQ(bytes.back(), 2 * group.size());
}

TEST(Large, EightUntraceableRanksReduce256MiBOnOneCoreInLittleSharedMemory) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  ASSERT_EQ(prctl(PR_SET_DUMPABLE, 0), 0);
  OnRanks(8, [](const Group& group) {
    EXPECT_LT(SharedBytes(), 16 * kMiB);
    ExpectSumOfBytes(group, 256 * kMiB);
  });
}

TEST(Large, IsRightToTheLastElementBeyond31Bits) {
  OnRanks(2, [](const Group& group) { ExpectSumOfBytes(group, (uint64_t{1} << 31) + 8); });
}

}  // namespace

}  // namespace polydev::test
