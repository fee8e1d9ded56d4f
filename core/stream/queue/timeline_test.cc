#include "core/stream/queue/timeline.h"

#include <gtest/gtest.h>

#include <vector>

#include "core/stream/queue/deferred_releases.h"

namespace polydev::core {
namespace {

struct ManualFence final : Fence {
  ManualFence() : Fence(nullptr) {}

  bool Done() override { return done; }
  bool WaitOnHost(const Deadline& /*deadline*/) override { return done; }

  bool done = false;
};

Ref<ManualFence> Mark(Timeline& timeline) {
  auto fence = MakeRef<ManualFence>();
  timeline.Cover(timeline.EndEpoch(), fence);
  return fence;
}

TEST(Timeline, ReachesEpochsInTheOrderOfTheirFences) {
  Timeline timeline;
  const uint64_t first_epoch = timeline.epoch();
  const auto first = Mark(timeline);
  const auto second = Mark(timeline);
  second->done = true;
  timeline.Advance();
  EXPECT_LT(timeline.reached(), first_epoch);
  first->done = true;
  timeline.Advance();
  EXPECT_EQ(timeline.reached(), timeline.epoch() - 1);
  EXPECT_FALSE(timeline.has_fences());
  EXPECT_FALSE(first->shared());
}

TEST(Timeline, CoversAnEpochWhoseOwnFenceWasRefusedWithTheNext) {
  Timeline timeline;
  const auto earlier = Mark(timeline);
  const uint64_t refused = timeline.EndEpoch();
  EXPECT_LT(timeline.covered(), refused);
  EXPECT_FALSE(timeline.FenceFor(refused));
  const auto later = Mark(timeline);
  EXPECT_EQ(timeline.FenceFor(refused).get(), later.get());
  EXPECT_EQ(timeline.FenceFor(refused - 1).get(), earlier.get());
}

TEST(Timeline, DoesNotGoBackWhenAnOldFenceIsSeenAfterIdleness) {
  Timeline timeline;
  const auto old = Mark(timeline);
  const uint64_t idle = timeline.EndEpoch();
  timeline.Reach(idle);
  old->done = true;
  timeline.Advance();
  EXPECT_EQ(timeline.reached(), idle);
}

TEST(Timeline, KeepsItsOrderThroughALongRun) {
  Timeline timeline;
  std::vector<Ref<ManualFence>> fences;
  for (uint64_t i = 0; i < 1000; ++i) {
    fences.push_back(Mark(timeline));
    fences[i / 2]->done = true;
    timeline.Advance();
    ASSERT_EQ(timeline.reached(), i / 2 + 1);
  }
  EXPECT_EQ(timeline.FenceFor(700).get(), fences[699].get());
}

TEST(Timeline, KnowsThatAFailureWasReadThroughAnyOfItsFences) {
  Timeline timeline;
  const std::vector fences = {Mark(timeline), Mark(timeline)};
  for (const auto& fence : fences) {
    fence->SetFailure({POLYDEV_FAILED, "the driver's"});
    fence->done = true;
  }
  timeline.Advance();
  EXPECT_FALSE(timeline.FailureWasRead());
  fences[1]->failure()->MarkRead();
  EXPECT_TRUE(timeline.FailureWasRead());
  timeline.ForgetFailures();
  EXPECT_FALSE(timeline.FailureWasRead());
}

TEST(DeferredReleases, ComeOutByEpochAndThenInTheirOrder) {
  DeferredReleases releases;
  std::vector<RefCounted*> objects;
  for (const uint64_t epoch : {2, 1, 3, 1, 2}) {
    const auto object = MakeRef<ManualFence>();
    objects.push_back(object.get());
    releases.Add(epoch, object);
  }
  EXPECT_FALSE(releases.AnyDue(0));
  EXPECT_EQ(releases.latest_epoch(), 3);
  for (const size_t index : {1, 3, 0, 4}) {
    ASSERT_TRUE(releases.AnyDue(2));
    EXPECT_EQ(releases.Take().get(), objects[index]);
  }
  EXPECT_FALSE(releases.AnyDue(2));
  EXPECT_EQ(releases.Take().get(), objects[2]);
  EXPECT_TRUE(releases.empty());
}

}  // namespace
}  // namespace polydev::core
