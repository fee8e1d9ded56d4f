// The shared-memory engine under limits, with large results, and with many messages.

#include <numeric>
#include "tests/collective/ranks.h"
#include "tests/support/file_size_limit.h"

namespace polydev::test {
namespace {

using Ints = std::vector<int32_t>;

class SharedMemoryEngine : public testing::Test {
  void SetUp() override { UseEngine("cpu"); }
};

Ints Ramp(size_t count, size_t first) {
  Ints values(count);
  std::iota(values.begin(), values.end(), static_cast<int32_t>(first));
  return values;
}

// The outputs start `skew` elements into their memory, and the elements round them must stay.
void ExpectGatherAndSum(const Group& group, size_t count, size_t skew) {
  const size_t ranks = group.size();
  const Ints mine = Ramp(count, group.rank() * count);
  const auto expect = [&](uint32_t kind, Ints expected) {
    expected.insert(expected.begin(), skew, -1);
    expected.push_back(-1);
    Ints output(expected.size(), -1);
    group.Run({kind, &output[skew], mine.data(), count, POLYDEV_INT32});
    EXPECT_TRUE(output == expected) << "kind " << kind;
  };
  expect(POLYDEV_ALL_GATHER, Ramp(ranks * count, 0));
  Ints sum(count);
  for (size_t i = 0; i < count; ++i)
    sum[i] = static_cast<int32_t>(ranks * i + ranks * (ranks - 1) / 2 * count);
  expect(POLYDEV_ALL_REDUCE, std::move(sum));
}

// From 16 MiB on, an output is written past the cache, in whole cache lines where it can be.
TEST_F(SharedMemoryEngine, WritesALargeOutputOfAnyLengthAndAlignment) {
  for (const uint32_t ranks : {2, 3})
    OnRanks(ranks,
            [](const Group& group) { ExpectGatherAndSum(group, 4 * kMiB + 3, group.rank()); });
}

// Runs `make` under the limit, which would otherwise apply to this test's own output too.
Group UnderFileSizeLimit(rlim_t bytes, const std::function<Group()>& make) {
  const FileSizeLimit limit(bytes);
  return make();
}

TEST_F(SharedMemoryEngine, WorksUnderALowLimitOnFileSize) {
  OnRanks(3, [](const Group& world) {
    ExpectGatherAndSum(UnderFileSizeLimit(50 << 10, [&] { return world.Subgroup({0, 1, 2}); }),
                       100'001, 0);
  });
}

TEST_F(SharedMemoryEngine, NamesALimitOnFileSizeThatIsTooLowOnEveryRank) {
  OnRanks(2, [](const Group& world) {
    const auto pair = [&] { return world.Subgroup({0, 1}); };
    ExpectError(POLYDEV_UNAVAILABLE,
                [&] { world.rank() == 0 ? UnderFileSizeLimit(0, pair) : pair(); },
                {"shared memory", "ulimit -f"});
    world.Barrier();
  });
}

TEST_F(SharedMemoryEngine, BuffersFourSendsEachWayBeforeEitherRankReceives) {
  OnRanks(2, [](const Group& group) {
    const uint32_t peer = 1 - group.rank();
    // Sizes for the slot, for a buffer, and for a whole chunk.
    for (const size_t count : {1, 22, 23, 16'384, 1, 16'384}) {
      Ints data;
      const auto run = [&](uint32_t kind) {
        group.Run(Collective(kind, data.data(), data.data(), count, POLYDEV_INT32).At(peer));
      };
      for (size_t i = 0; i < 4; ++i) {
        data = Ramp(count, 10 * i + group.rank());
        run(POLYDEV_SEND);
      }
      for (size_t i = 0; i < 4; ++i) {
        run(POLYDEV_RECEIVE);
        EXPECT_TRUE(data == Ramp(count, 10 * i + peer));
      }
    }
  });
}

TEST_F(SharedMemoryEngine, KeepsTheOrderOfEachPeersMessagesInALargeBatch) {
  OnRanks(3, [](const Group& group) {
    constexpr size_t kMessages = 1000;
    const auto count_of = [](size_t message) { return message % 100 == 7 ? 20'000 : message % 40; };
    const uint32_t rank = group.rank();
    std::vector<Ints> sent;
    std::vector<Ints> received;
    std::vector<Collective> batch;
    for (size_t i = 0; i < 3 * kMessages; ++i) {
      const uint32_t peer = i % 3;
      const size_t count = count_of(i / 3);
      const Ints& in = sent.emplace_back(Ramp(count, i / 3 * 9 + rank * 3 + peer));
      Ints& out = received.emplace_back(count);
      for (const uint32_t kind : {POLYDEV_SEND, POLYDEV_RECEIVE})
        batch.push_back(
            group.Bind(Collective(kind, out.data(), in.data(), count, POLYDEV_INT32).At(peer)));
    }
    StartTogether(batch, POLYDEV_RUN_BLOCKING);
    for (size_t i = 0; i < received.size(); ++i)
      ASSERT_TRUE(received[i] == Ramp(count_of(i / 3), i / 3 * 9 + i % 3 * 3 + rank)) << i;
  });
}

}  // namespace
}  // namespace polydev::test
