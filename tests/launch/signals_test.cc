// How signals to `polydev launch` reach the ranks and their children.
#include <gtest/gtest.h>
#include <csignal>
#include <filesystem>
#include <thread>
#include "tests/launch/job.h"

namespace polydev::test {
namespace {

using enum ProcessState;

constexpr const char* kTwoRanks = "exec polydev launch -n 2 -- bash rank";

// Each rank has a child in its own group, and one that has left for a session of its own.
constexpr const char* kFamily = R"(
    [[ $1 ]] && { up $1; idle; exit; }
    bash rank child$R &
    (setsid bash rank daemon$R &)
    up $R; idle)";

std::vector<pid_t> FamilyOf(const Job& job) {
  return job.Up({"0", "1", "child0", "child1", "daemon0", "daemon1"});
}

TEST(ASignal, ReachesEveryDescendant) {
  for (const int signal : {SIGTERM, SIGHUP, SIGUSR1, SIGALRM}) {
    Job job(kTwoRanks, kFamily);
    const std::vector<pid_t> family = FamilyOf(job);
    kill(job.id(), signal);
    EXPECT_EQ(job.Wait(), 128 + signal);
    EXPECT_TRUE(Become(kEnded, family));
  }
}

TEST(ASignal, ReachesStoppedProcesses) {
  Job job(kTwoRanks, kFamily);
  const std::vector<pid_t> family = FamilyOf(job);
  for (const pid_t process : family) kill(process, SIGSTOP);
  ASSERT_TRUE(Become(kStopped, family));
  kill(job.id(), SIGTERM);
  EXPECT_EQ(job.Wait(), 128 + SIGTERM);
  EXPECT_EQ(job.ReadAll().find("killing"), std::string::npos);
}

TEST(ASignal, ThatTheRanksHandleLeavesTheJobRunning) {
  Job job("exec polydev launch -n 1 --grace 0 -- bash rank",
          "trap 'echo handled' INT; up 0; idle done; echo finished");
  job.Up({"0"});
  kill(job.id(), SIGINT);
  EXPECT_TRUE(job.Shows("handled"));
  WriteFile(job.Path("done"), "");
  EXPECT_EQ(job.ReadAll(), "handled\nfinished\n");
  EXPECT_EQ(job.Wait(), 0);
}

TEST(ASignal, LeavesTimeToSaveAfterAnotherRankHasEnded) {
  for (const int signal : {SIGINT, SIGTERM}) {
    // The shell around each rank dies of SIGTERM at once. A second signal would end the `sleep`.
    Job job("exec polydev launch -n 2 -- sh -c 'bash rank; true'",
            "((R == 0)) && trap 'sleep 0.5 && touch saved; exit' INT TERM; up $R; idle");
    job.Up({"0", "1"});
    kill(job.id(), signal);
    EXPECT_EQ(job.Wait(), 128 + signal);
    EXPECT_TRUE(std::filesystem::exists(job.Path("saved"))) << job.ReadAll();
  }
}

TEST(AFailedRank, GetsTheOthersTerminatedEvenIfStoppedAndThenKilled) {
  Job job("exec polydev launch -n 3 --grace 1 -- bash rank", R"(case $R in
      0) idle fail; exit 7;;
      1) trap 'echo saved; exit' TERM; up 1; idle;;
      2) trap '' TERM; up 2; idle;; esac)");
  const std::vector<pid_t> others = job.Up({"1", "2"});
  kill(others[0], SIGSTOP);
  ASSERT_TRUE(Become(kStopped, {others[0]}));
  WriteFile(job.Path("fail"), "");
  EXPECT_EQ(job.Wait(), 7);
  ExpectMentions(job.ReadAll(), {"rank 0 exited with 7", "saved", "killing", "--grace"});
  EXPECT_TRUE(Become(kEnded, others));
}

TEST(Pausing, StopsEveryDescendantUntilTheJobContinues) {
  for (const auto& [signal, to_group] :
       {std::pair(SIGTSTP, true), std::pair(SIGTSTP, false), std::pair(SIGSTOP, true)}) {
    Job job(kTwoRanks, kFamily);
    std::vector<pid_t> all = FamilyOf(job);
    all.push_back(job.id());
    kill(to_group ? -job.id() : job.id(), signal);
    EXPECT_TRUE(Become(kStopped, all));
    kill(to_group ? -job.id() : job.id(), SIGCONT);
    EXPECT_TRUE(Become(kRunning, all));
  }
}

TEST(AKilledLauncher, TakesEveryDescendantWithIt) {
  for (const bool paused : {false, true}) {
    Job job("exec polydev launch -n 2 --grace 0.1 -- bash rank",
            std::string("trap '' TERM HUP;") + kFamily);
    const std::vector<pid_t> family = FamilyOf(job);
    if (paused) {
      kill(job.id(), SIGTSTP);
      ASSERT_TRUE(Become(kStopped, family));
    }
    kill(-job.id(), SIGKILL);
    EXPECT_TRUE(Become(kEnded, family));
  }
}

TEST(AKilledLauncher, LeavesTheRanksAMomentToSave) {
  Job job(kTwoRanks, "trap 'sleep 0.2 && echo saved $R; exit' TERM; up $R; idle");
  job.Up({"0", "1"});
  kill(job.id(), SIGKILL);
  ExpectMentions(job.ReadAll(), {"saved 0", "saved 1"});
}

TEST(AKilledSupervisor, TakesEveryDescendantWithIt) {
  Job job(kTwoRanks, std::string("[[ $1 ]] || echo $PPID >parent$R.up;") + kFamily);
  const std::vector<pid_t> family = FamilyOf(job);
  kill(job.Up({"parent0"})[0], SIGKILL);
  EXPECT_EQ(job.Wait(), 128 + SIGKILL);
  EXPECT_TRUE(Become(kEnded, family));
}

TEST(UnderNohup, AHangupIsNotPassedOn) {
  Job job("trap '' HUP; exec polydev launch -n 1 -- env --default-signal=HUP bash rank",
          "trap 'exit 3' USR1; up 0; idle");
  job.Up({"0"});
  kill(job.id(), SIGHUP);
  kill(job.id(), SIGUSR1);
  EXPECT_EQ(job.Wait(), 3);
}

TEST(AtATerminal, CtrlZAndFgPauseAndContinueTheJob) {
  Job shell(kFamily);
  shell.Type("polydev launch -n 2 --label -- bash rank\n");
  const std::vector<pid_t> family = FamilyOf(shell);
  shell.Type("\x1a");
  EXPECT_TRUE(shell.Shows("Stopped"));
  EXPECT_TRUE(Become(kStopped, family));
  shell.Type("fg\n");
  EXPECT_TRUE(Become(kRunning, family));
  shell.Type("\x03");
  EXPECT_TRUE(Become(kEnded, family));
}

TEST(AtATerminal, CtrlCArrivesOnce) {
  Job shell("trap 'n=$((n + 1))' INT; trap 'echo rank $R had $n; exit' QUIT; up $R; idle");
  shell.Type("polydev launch -n 2 -- bash rank\n");
  shell.Up({"0", "1"});
  shell.Type("\x03");
  std::this_thread::sleep_for(std::chrono::milliseconds(400));  // A second one would have come.
  shell.Type("\x1c");
  EXPECT_TRUE(shell.Shows("rank 0 had 1"));
  EXPECT_TRUE(shell.Shows("rank 1 had 1"));
}

TEST(AtATerminal, CtrlCEndsAScriptsLoop) {
  Job shell("up $1; idle");
  shell.Type("bash -c 'for i in 1 2; do polydev launch -n 1 -- bash rank $i; done'\n");
  shell.Up({"1"});
  shell.Type("\x03");
  shell.Type("echo status $?\n");
  EXPECT_TRUE(shell.Shows("status 130"));
  EXPECT_FALSE(std::filesystem::exists(shell.Path("2.up")));
}

TEST(AtATerminal, RankZeroReadsTheKeyboard) {
  Job shell("up $R; read word; echo \"rank $R read <$word>\"");
  shell.Type("polydev launch -n 2 -- bash rank\n");
  shell.Up({"0", "1"});
  shell.Type("hello\n");
  EXPECT_TRUE(shell.Shows("rank 0 read <hello>"));
  EXPECT_TRUE(shell.Shows("rank 1 read <>"));
}

}  // namespace
}  // namespace polydev::test
