// When the launcher passes a signal on, and when it ends a job, on a clock that the test moves.
#include <gtest/gtest.h>
#include "tools/launch/shutdown.h"
#include "tools/launch/signals.h"

namespace polydev::launch {
namespace {

using Steps = std::vector<std::pair<int, int>>;  // Seconds and signals.

Clock::time_point AtSecond(int second) { return Clock::time_point(std::chrono::seconds(second)); }

Steps StepsUpToKill(Shutdown& shutdown) {
  Steps steps;
  for (int second = 0; second < 1000 && shutdown.kills() == 0; ++second) {
    if (const int signal = shutdown.TakeDue(AtSecond(second))) steps.emplace_back(second, signal);
  }
  return steps;
}

Steps StepsAfter(int signal, std::optional<double> grace = std::nullopt) {
  Shutdown shutdown(grace);
  shutdown.NoteSignal(signal, AtSecond(0));
  shutdown.Begin(AtSecond(0));
  return StepsUpToKill(shutdown);
}

TEST(AShutdown, WaitsLongerAfterASignalAndNeverRepeatsSigterm) {
  EXPECT_EQ(StepsAfter(SIGWINCH), (Steps{{0, SIGTERM}, {10, SIGKILL}}));
  EXPECT_EQ(StepsAfter(SIGINT), (Steps{{20, SIGTERM}, {30, SIGKILL}}));
  EXPECT_EQ(StepsAfter(SIGTERM), (Steps{{30, SIGKILL}}));
  EXPECT_EQ(StepsAfter(SIGUSR1, 300), (Steps{{300, SIGTERM}, {600, SIGKILL}}));
}

TEST(AShutdown, DoesNotCountTheTimeOfAPause) {
  Shutdown shutdown(std::nullopt);
  shutdown.Begin(AtSecond(0));
  EXPECT_EQ(shutdown.TakeDue(AtSecond(0)), SIGTERM);
  shutdown.Postpone(std::chrono::seconds(100));
  EXPECT_EQ(StepsUpToKill(shutdown), (Steps{{110, SIGKILL}}));
}

TEST(AShutdown, IsShortOnceTheLauncherHasDied) {
  Shutdown shutdown(300);
  shutdown.NoteSignal(SIGINT, AtSecond(0));
  shutdown.Begin(AtSecond(0));
  shutdown.Hurry(AtSecond(5));
  EXPECT_EQ(StepsUpToKill(shutdown), (Steps{{5, SIGTERM}, {7, SIGKILL}}));
}

TEST(TheRouter, PassesASignalOnlyToThoseWhoLackIt) {
  using enum SignalRouter::Receiver;
  using enum SignalRouter::Audience;
  const auto audience = [](std::initializer_list<SignalRouter::Receiver> receivers) {
    SignalRouter router;
    for (const auto receiver : receivers) router.Report(SIGTERM, receiver, AtSecond(0));
    EXPECT_FALSE(router.TakeDue(AtSecond(0)));
    const auto delivery = router.TakeDue(AtSecond(1));
    EXPECT_FALSE(router.TakeDue(AtSecond(1)));
    return delivery ? delivery->audience : kNobody;
  };
  EXPECT_EQ(audience({kLauncher}), kAll);
  EXPECT_EQ(audience({kSupervisor}), kAll);
  EXPECT_EQ(audience({kWitness, kLauncher}), kOtherGroups);
  EXPECT_EQ(audience({kWitness, kLauncher, kSupervisor}), kNobody);
  EXPECT_EQ(audience({kWitness}), kNobody);
}

}  // namespace
}  // namespace polydev::launch
