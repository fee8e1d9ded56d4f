// A device frees nothing while a vendor's library runs a collective. An allocation that needs the
// cache given back must wait for the collective, and not report that memory has run out.

#include <thread>
#include "tests/collective/ranks.h"

namespace polydev::test {
namespace {

class ShortOfMemory : public testing::TestWithParam<std::string> {
 protected:
  // Leaves 60 of the 100 MiB in the cache of rank 0's device, below a live buffer.
  void SetUp() override {
    UseEngine(GetParam());
    SetEnv("POLYDEV_ALLOCATOR", "limit=100MiB");
    groups = Group::Local("gpu:0,1");
    stream = Stream::Default(groups[0].device());
    const Buffer cached = stream.Allocate(60 * kMiB);
    for (const Group& group : groups)
      sums.push_back(Stream::Default(group.device()).Allocate(2 * kMiB));
  }

  void AllReduce(uint32_t flags) const {
    StartTogether({groups[0].Bind(Sum(sums[0])), groups[1].Bind(Sum(sums[1]))}, flags);
  }

  std::vector<Group> groups;
  Stream stream;
  std::vector<Buffer> sums;
};
INSTANTIATE_TEST_SUITE_P(, ShortOfMemory, testing::Values("cuda_12_0", "hip_7_0"), NameOfEngine);

TEST_P(ShortOfMemory, AnAllocationSucceedsJustAfterACollective) {
  AllReduce(POLYDEV_RUN_BLOCKING);
  EXPECT_EQ(stream.Allocate(80 * kMiB).size(), 80 * kMiB);
}

TEST_P(ShortOfMemory, AnAllocationWaitsForARunningCollective) {
  stream.CallHost([] { std::this_thread::sleep_for(std::chrono::milliseconds(100)); });
  AllReduce(0);
  EXPECT_EQ(stream.Allocate(80 * kMiB).size(), 80 * kMiB);
}

}  // namespace
}  // namespace polydev::test
