// `polydev launch --label` with readers that are slow, leave, fail or are a terminal.
#include <gtest/gtest.h>
#include <csignal>
#include <sstream>
#include <thread>
#include "tests/launch/job.h"

namespace polydev::test {
namespace {

constexpr const char* kOneLabelled = "exec polydev launch -n 1 --label -- bash rank";
constexpr const char* kTwoLabelled = "exec polydev launch -n 2 --label -- bash rank";

TEST(Labels, KeepEveryLineWholeAndInOrderForASlowReader) {
  Job job(kTwoLabelled, "up $R; seq 100000");
  job.Up({"0", "1"});
  std::this_thread::sleep_for(
      std::chrono::milliseconds(1200));  // Beyond the wait for a line's end.
  std::istringstream lines(job.ReadAll());
  std::array<int, 2> counts{};
  for (std::string line; std::getline(lines, line);) {
    const int rank = line.starts_with("[1]") ? 1 : 0;
    ASSERT_EQ(line, "[" + std::to_string(rank) + "] " + std::to_string(++counts.at(rank)));
  }
  EXPECT_EQ(counts, (std::array{100000, 100000}));
  EXPECT_EQ(job.Wait(), 0);
}

TEST(Labels, KeepVeryLongLinesAndAnyBytes) {
  Job job(kOneLabelled, R"(head -c 3000000 /dev/zero; printf '\xff\r\n\xe2\x82')");
  EXPECT_TRUE(job.ReadAll() == "[0] " + std::string(3'000'000, '\0') + "\xff\r\n[0] \xe2\x82\n");
}

TEST(Labels, DoNotHoldBackAPromptOrAProgressBar) {
  Job job(kOneLabelled, R"(printf 'name? '; idle go; printf '\n10%%\r20%%'; idle)");
  EXPECT_TRUE(job.Shows("[0] name? "));
  WriteFile(job.Path("go"), "");
  EXPECT_TRUE(job.Shows("[0] name? \n[0] 10%\r[0] 20%"));
}

TEST(Labels, KeepTheTwoStreamsApartOrInOrder) {
  const std::string rank = "echo a; echo b >&2; echo c; printf d >&2; exit 3";
  EXPECT_EQ(Job(kOneLabelled, rank).ReadAll(),
            "[0] a\n[0] b\n[0] c\n[0] d\npolydev: rank 0 exited with 3\n");
  EXPECT_EQ(Job(std::string(kOneLabelled) + " 2>errors", rank).ReadAll(), "[0] a\n[0] c\n");
}

TEST(Labels, TurnPythonsBufferOffUnlessTheUserHasChosen) {
  const std::string rank = "echo \"<$PYTHONUNBUFFERED>\"";
  unsetenv("PYTHONUNBUFFERED");
  EXPECT_EQ(Job(kOneLabelled, rank).ReadAll(), "[0] <1>\n");
  SetEnv("PYTHONUNBUFFERED", "");
  EXPECT_EQ(Job(kOneLabelled, rank).ReadAll(), "[0] <>\n");
}

TEST(Labels, PassOnWhatAChildWritesAfterTheLauncherHasEnded) {
  Job job(kOneLabelled, "{ idle go; echo late; } &");
  EXPECT_EQ(job.Wait(), 0);
  WriteFile(job.Path("go"), "");
  EXPECT_EQ(job.ReadAll(), "[0] late\n");
}

TEST(AReaderThatLeaves, EndsTheRanksBySigpipe) {
  Job job(kTwoLabelled, "while echo step; do sleep 0.01; done");
  EXPECT_TRUE(job.Shows("step"));
  job.StopReading();
  EXPECT_EQ(job.Wait(), 128 + SIGPIPE);
}

TEST(AReaderThatStalls, DelaysNoSignalAndLosesNothing) {
  Job job(kOneLabelled, "trap 'echo last; exit 5' TERM; seq 10000; up 0; idle");
  job.Up({"0"});  // With their labels, these lines are more than the reader's pipe holds.
  kill(job.id(), SIGTERM);
  EXPECT_EQ(job.Wait(), 5);
  ExpectMentions(job.ReadAll(), {"[0] 10000\n[0] last\n"});
}

TEST(OutputThatCannotBeWritten, IsReportedAndFailsTheCommand) {
  for (const std::string command :
       {"polydev launch -n 1 --label -- bash rank >/dev/full",
        "polydev launch -n 1 --label -- bash rank >&-",
        "ulimit -f 1; polydev launch -n 1 --label -- bash rank >file"}) {
    Job job(command, "seq 1000");
    ExpectMentions(job.ReadAll(), {"cannot write the ranks' standard output"});
    EXPECT_EQ(job.Wait(), 1) << command;
  }
}

TEST(AtATerminal, ALabelledRankHasATerminalThatIsNarrowerByTheLabel) {
  Job shell("echo size $(stty size <&2)");
  shell.Type("polydev launch -n 1 --label -- bash rank\n");
  EXPECT_TRUE(shell.Shows("[0] size 24 76\r\n"));
}

}  // namespace
}  // namespace polydev::test
