// The model rejects wrong answers. Without these tests, one that accepted anything would pass.
#include <gtest/gtest.h>

#include "tests/model/model.h"

namespace polydev::test::model {
namespace {

const Answer kSuccess;
const Answer kFailure = {.status = {POLYDEV_FAILED, POLYDEV_FAILED}};

Answer Holding(uint32_t value) { return {.words = {value}}; }

// On three devices, the streams and buffers 0 and 3 are the first one's, and 1 is the second's.
Step On(int stream, Kind kind) { return {.kind = kind, .streams = {stream}, .id = 50}; }
Step Fill(int stream) {
  return {.kind = Kind::kFill, .streams = {stream}, .buffers = {0}, .id = 9};
}
Step Record(int stream) { return {.kind = Kind::kRecord, .streams = {stream}, .events = {0}}; }
Step Wait(int stream) { return {.kind = Kind::kWait, .streams = {stream}, .events = {0}}; }
Step AwaitStream(int stream) { return On(stream, Kind::kAwaitStream); }
Step AwaitEvent() { return {.kind = Kind::kAwaitEvent, .events = {0}}; }
Step Read() { return {.kind = Kind::kRead, .buffers = {0}}; }
Step Sum() {
  return {.kind = Kind::kAllReduce, .streams = {0, 1}, .buffers = {0, 1}, .events = {0, 1}};
}

// Gives each step before the last the answer that the model predicts.
bool Allows(const std::vector<Step>& steps, const Answer& last,
            const char* platform = "sim_native") {
  Model model(PlatformNamed(platform), false);
  for (const Step& step : steps) {
    EXPECT_TRUE(model.Admits(step)) << Describe(step, PlatformNamed(platform));
    if (&step != &steps.back()) model.Apply(step, model.Predict(step));
  }
  try {
    model.Apply(steps.back(), last);
    return true;
  } catch (const Breach&) {
    return false;
  }
}

void ExpectOnly(const Answer& right, const Answer& wrong, const std::vector<Step>& steps,
                const char* platform = "sim_native") {
  EXPECT_TRUE(Allows(steps, right, platform));
  EXPECT_FALSE(Allows(steps, wrong, platform));
}

TEST(Oracle, DemandsAnErrorBehindAWaitForAFailure) {
  ExpectOnly(kFailure, kSuccess, {On(0, Kind::kFailingHost), Record(0), Wait(1), AwaitStream(1)});
}

TEST(Oracle, ForbidsAnErrorThroughReusedMemory) {
  ExpectOnly(kSuccess, kFailure,
             {On(0, Kind::kFailingHost),
              {.kind = Kind::kRelease, .buffers = {0}},
              {.kind = Kind::kAllocate, .streams = {0}, .buffers = {0}},
              Fill(3),
              AwaitStream(3)});
}

TEST(Oracle, ClearsAStreamsErrorButNotAnEvents) {
  ExpectOnly(kSuccess, kFailure, {On(0, Kind::kFailingHost), AwaitStream(0), AwaitStream(0)});
  ExpectOnly(kFailure, kSuccess,
             {On(0, Kind::kFailingHost), Record(0), AwaitStream(0), AwaitEvent()});
}

TEST(Oracle, LetsOnlyADriverRunWorkBehindAFailureAndOnlyUntilThatIsSeen) {
  const std::vector<Step> unseen = {On(0, Kind::kFailingHost), Fill(0), AwaitStream(0), Read()};
  ExpectOnly(Holding(FirstValueOf(0)), Holding(9), unseen);
  EXPECT_TRUE(Allows(unseen, Holding(9), "cuda"));
  ExpectOnly(Holding(FirstValueOf(0)), Holding(9),
             {On(0, Kind::kFailingHost), Record(0), AwaitEvent(), Fill(0), AwaitStream(0), Read()},
             "cuda");
}

TEST(Oracle, ExpectsTheSumOnceTheDeviceIsSynchronised) {
  ExpectOnly(Holding(FirstValueOf(0) + FirstValueOf(1)), Holding(FirstValueOf(0)),
             {Sum(), On(0, Kind::kSynchronizeDevice), Read()});
}

TEST(Oracle, FailsEveryCollectiveAfterASkippedOne) {
  ExpectOnly(kFailure, kSuccess,
             {On(1, Kind::kFailingHost), Sum(), AwaitStream(1), Sum(), AwaitEvent()});
}

TEST(Oracle, KnowsWhichCallsAreRefused) {
  ExpectOnly(kSuccess, kFailure, {Fill(0)});
  ExpectOnly(
      kFailure, kSuccess,
      {{.kind = Kind::kBadCall, .mode = Mode::kFillPastTheEnd, .streams = {0}, .buffers = {0}}});
}

TEST(Oracle, ForbidsWorkToPassAClosedGate) {
  ExpectOnly({.status = {POLYDEV_NOT_READY}}, kSuccess,
             {On(0, Kind::kGate),
              Record(0),
              Wait(1),
              {.kind = Kind::kAwaitStream, .mode = Mode::kQuery, .streams = {1}}});
}

TEST(Oracle, CountsTheRunsOfAHostFunction) {
  Model model(PlatformNamed("sim_native"), false);
  model.Apply(On(0, Kind::kHost), kSuccess);
  EXPECT_NO_THROW(model.CheckCalls(50, 1));
  EXPECT_THROW(model.CheckCalls(50, 0), Breach);
  EXPECT_THROW(model.CheckCalls(50, 2), Breach);
}

TEST(Oracle, AdmitsNoRace) {
  Model model(PlatformNamed("sim_native"), false);
  model.Apply(Fill(0), kSuccess);
  EXPECT_FALSE(model.Admits(Fill(3)));
  EXPECT_FALSE(model.Admits(Read()));
  for (const Step& step : {Record(0), Wait(3)}) model.Apply(step, kSuccess);
  EXPECT_TRUE(model.Admits(Fill(3)));
}

}  // namespace
}  // namespace polydev::test::model
