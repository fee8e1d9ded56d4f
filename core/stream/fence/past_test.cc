#include "core/stream/fence/past.h"

#include <gtest/gtest.h>

#include <vector>

namespace polydev::core {
namespace {

Error Timeout() { return {POLYDEV_TIMED_OUT, "late"}; }

Past After(Track& track, uint64_t number) {
  Past past;
  past.Add(track, number);
  return past;
}

TEST(Past, FailsWithItsTrackUnlessItsOperationWasSeenToSucceed) {
  const auto track = MakeRef<Track>();
  const Past first = After(*track, 1);
  const Past second = After(*track, 2);
  EXPECT_FALSE(first.Settle());
  track->Fail(Timeout());
  EXPECT_FALSE(first.Failure());
  EXPECT_TRUE(second.Failure());
  EXPECT_TRUE(second.Settle()) << "an aborted operation ends as if it had succeeded";
}

TEST(Past, InheritsTheLatestOperationOfEachTrack) {
  const std::vector<Ref<Track>> tracks = {MakeRef<Track>(), MakeRef<Track>(), MakeRef<Track>()};
  Past joined;
  for (const uint64_t number : {1, 3, 2}) {
    for (const Ref<Track>& track : tracks) joined.Inherit(After(*track, number));
  }
  const Past copy = joined;
  for (const Ref<Track>& track : tracks) track->Settle(2);
  joined.ForgetSuccesses();
  EXPECT_TRUE(joined.may_fail());

  tracks[0]->Settle(3);
  tracks[2]->Settle(3);
  tracks[1]->Fail(Timeout());
  joined.ForgetSuccesses();
  EXPECT_TRUE(joined.Failure());
  joined.ForgetFailures();
  EXPECT_TRUE(joined.empty());
  EXPECT_TRUE(copy.Failure()) << "an event keeps its error";
}

TEST(Past, KeepsWhatIsStillPendingWhenAnErrorIsCleared) {
  const auto track = MakeRef<Track>();
  Past past = After(*track, 1);
  past.Fail({POLYDEV_FAILED, "first"});
  past.Fail({POLYDEV_FAILED, "second"});
  EXPECT_STREQ(past.Failure().value_or(Timeout()).what(), "first");
  past.ForgetFailures();
  EXPECT_FALSE(past.Failure());
  track->Fail(Timeout());
  EXPECT_TRUE(past.Failure());
}

TEST(Past, ForgetsOnlyTheOperationsThatHadEnded) {
  const auto first = MakeRef<Track>();
  const auto second = MakeRef<Track>();
  Past past = After(*first, 1);
  past.Add(*second, 1);
  const Past ended = past;
  past.Add(*second, 2);
  past.Forget(ended);
  first->Fail(Timeout());
  EXPECT_FALSE(past.Failure());
  second->Fail(Timeout());
  EXPECT_TRUE(past.Failure());
}

TEST(Past, IsDoubtfulUntilAFenceBehindItsHostFunctionHasSucceeded) {
  Past stream;
  stream.AddDoubt();
  const Past early_fence = stream;
  stream.AddDoubt();
  const Past late_fence = stream;
  Past waiter;
  waiter.Inherit(early_fence);
  EXPECT_TRUE(waiter.doubtful());

  early_fence.Settle();
  EXPECT_TRUE(stream.doubtful());
  late_fence.Settle();
  stream.ForgetSuccesses();
  EXPECT_TRUE(stream.empty());
}

TEST(Past, OfAFailedFenceStaysDoubtfulAfterItsStreamHasRecovered) {
  Past stream;
  stream.AddDoubt();
  const Past failed_fence = stream;
  stream.ForgetFailures();
  stream.AddDoubt();
  stream.Settle();
  EXPECT_TRUE(failed_fence.doubtful());
}

}  // namespace
}  // namespace polydev::core
