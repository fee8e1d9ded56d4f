// `polydev launch`, `polydev bench collectives` and the example.

#include <csignal>
#include "tests/collective/ranks.h"
#include "tests/support/json.h"

namespace polydev::test {
namespace {

Outcome Shell(const std::string& script) {
  SetEnv("P", TreePath("bin/polydev"));
  SetEnv("EXAMPLE", DataPath("examples/data_parallel"));
  SetEnv("FOLDER", TempFolder());
  SetEnv("POLYDEV_TIMEOUT", "60");
  return Execute({"bash", "-c", script});
}

void ExpectRuns(const std::string& script, std::initializer_list<std::string> parts) {
  const Outcome outcome = Shell(script);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  ExpectMentions(outcome.out, parts);
}

TEST(Launch, GivesEachRankItsDeviceAndLabelsItsOutput) {
  UseSim(4);
  ExpectRuns(
      "$P launch -n 3 --label --type sim -- $EXAMPLE",
      {"[0] rank 0 of 3 on sim:0 through shared_memory: weight 2.000", "[2] rank 2 of 3 on sim:2"});
  ExpectRuns("FLAGS_selected_sims=3,1 $P launch -n 2 --label -- $P place sim",
             {"[0] sim:3\n", "[1] sim:1\n"});
  ExpectRuns("$P launch -n 1 --label -- printf '%s|' '[a,b]' --json '' -- 'a b'",
             {"[0] [a,b]|--json||--|a b|\n"});
  ExpectRuns("echo in | $P launch -n 2 --label --bind -- cat", {"[0] in\n"});
}

TEST(Launch, StopsTheRestWhenOneFailsAndReturnsItsStatus) {
  const Outcome outcome = Shell(R"($P launch -n 3 --grace 0.2 -- bash -c 'case $POLYDEV_RANK in
      0) trap "" TERM; touch $FOLDER/0; sleep 1000;; 1) until [[ -e $FOLDER/0 ]]; do sleep 0.01; done; exit 7;; 2) sleep 1000 | cat;; esac' | cat; exit ${PIPESTATUS[0]})");
  EXPECT_EQ(outcome.status, 7);
  ExpectMentions(outcome.err, {"rank 1 exited with 7"});
  EXPECT_EQ(Shell("$P launch -n 2 -- bash -c 'kill -KILL $$'").status, 128 + SIGKILL);
  const Outcome missing = Shell("$P launch -n 2 -- /no/such/program");
  EXPECT_EQ(missing.status, 127);
  ExpectMentions(missing.err, {"/no/such/program"});
}

TEST(Launch, ForwardsSignalsAndLeavesNoRankBehind) {
  const std::string start =
      R"($P launch -n 2 -- bash -c 'trap "echo got $POLYDEV_RANK; exit" USR1; touch $FOLDER/$POLYDEV_RANK; while :; do sleep 0.01; done' &
      until [[ -e $FOLDER/0 && -e $FOLDER/1 ]]; do sleep 0.01; done; )";
  ExpectRuns("(" + start + "kill -USR1 $!; wait) | cat", {"got 0", "got 1"});
  ExpectRuns("(" + start + "kill -KILL $!) | cat; echo ended", {"ended"});
}

TEST(Launch, RefusesBadOptions) {
  for (const char* options :
       {"-n 0 -- true", "-n 2", "-n 2 --", "-- true", "-n 2 --nodes 2 -- true",
        "-n 1 --node-rank 1 -- true", "-n 1 --grace -1 -- true", "-n 1 --grace nan -- true",
        "-n 1 --master x -- true", "-n 4096 --nodes 2 --master a:1 -- true"})
    EXPECT_EQ(Shell(std::string("$P launch ") + options).status, 2) << options;
}

TEST(TheExample, RunsAloneAndUnderMpirun) {
  ExpectRuns("$EXAMPLE", {"rank 0 of 1 on cpu through shared_memory: weight 1.000"});
  ExpectRuns(
      "TMPDIR=/tmp HOME=$FOLDER mpirun --allow-run-as-root --oversubscribe --mca plm_rsh_agent "
      "false -n 2 $EXAMPLE",
      {"rank 0 of 2", "rank 1 of 2 on cpu through shared_memory: weight 1.500"});
}

TEST(Nodes, MeetOverLoopback) {
  UseEngine("gloo");
  const std::string node =
      "$P launch -n 2 --nodes 2 --master 127.0.0.1:" + FreePort() + " --node-rank ";
  ExpectRuns(node + "1 -- $EXAMPLE & " + node + "0 -- $EXAMPLE && wait $!",
             {"rank 0 of 4 on cpu through gloo: weight 2.500", "rank 3 of 4"});
}

TEST(Nodes, MeetAcrossNetworkNamespacesWhereTheMachineAllows) {
  UseBackend("gloo");
  const std::string prefix = "export PATH=$PATH:/usr/sbin:/sbin; unshare -rn ";
  if (const Outcome probe = Shell(prefix + "ip link add name one type veth peer name two");
      probe.status != 0) {
    std::printf("NOT RUN: this machine allows no network namespaces: %s\n", probe.err.c_str());
    return;
  }
  ExpectRuns(prefix + R"(bash -ec '
      node() { $P launch -n 2 --nodes 2 --master 10.0.0.1:29400 --node-rank $1 -- $EXAMPLE; }
      up() { ip address add 10.0.0.$2/24 dev $1; ip link set $1 up; ip link set lo up; }
      export -f node up
      unshare -n bash -ec "touch $FOLDER/apart; until ip link show two &>/dev/null; do sleep 0.01; done; up two 2; node 1" &
      until [[ -e $FOLDER/apart ]]; do sleep 0.01; done
      ip link add name one type veth peer name two netns $!
      up one 1; node 0; wait $!')",
             {"rank 0 of 4 on cpu through gloo: weight 2.500", "rank 3 of 4"});
}

TEST(Bench, PrintsEachOperationAndSize) {
  const Outcome outcome = Shell("$P launch -n 2 -- $P bench collectives --json --largest 4096");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto json = ParseJson(outcome.out);
  EXPECT_EQ(Items(json, "/results").size(), 4);
  EXPECT_EQ(json.at("/results/3/op") + " " + json.at("/results/3/bytes"), "all_gather 4096");
  EXPECT_GT(std::stod(json.at("/results/0/us")), 0);
  EXPECT_EQ(Shell("$P bench other").status, 2);
}

}  // namespace

}  // namespace polydev::test
