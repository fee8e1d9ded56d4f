// `polydev list`, `doctor` and `place`.
#include <gtest/gtest.h>

#include <filesystem>

#include "tests/support/json.h"
#include "tests/support/product.h"

namespace polydev::test {
namespace {

void ExpectFailure(const Outcome& outcome, int status, std::initializer_list<std::string> parts) {
  EXPECT_EQ(outcome.status, status);
  EXPECT_EQ(outcome.out, "");
  ExpectMentions(outcome.err, parts);
}

TEST(Place, PrintsTheNameOrFailsWithTheStatusOfItsKind) {
  UseSim(4);
  const Outcome found = Polydev({"place", " SIM:01\r\n"});
  EXPECT_EQ(found.status, 0);
  EXPECT_EQ(found.out + found.err, "sim:1\n");
  EXPECT_EQ(ParseJson(Polydev({"place", "--json", "CPU:0"}).out).at("/place"), "cpu");
  ExpectFailure(Polydev({"place", "sim:4"}), 1, {"polydev: sim:4 is unavailable"});
  ExpectFailure(Polydev({"place", "sim:-1"}), 2, {"TYPE:INDEX"});
  ExpectFailure(Polydev({"place", ""}), 2, {"TYPE:INDEX"});
}

TEST(Usage, MistakesGiveStatusTwo) {
  ExpectFailure(Polydev({}), 2, {"list", "doctor", "place"});
  ExpectFailure(Polydev({"lsit"}), 2, {"lsit"});
  ExpectFailure(Polydev({"place"}), 2, {"TEXT"});
  ExpectFailure(Polydev({"list", "--jsn"}), 2, {"--jsn"});
  EXPECT_EQ(Polydev({"--help"}).status, 0);
  EXPECT_EQ(Polydev({"--version"}).out, std::string("polydev ") + Api().version() + "\n");
}

TEST(Usage, AFullDiskIsAFailure) {
  ExpectFailure(Execute({"sh", "-c", "\"$0\" list >/dev/full", TreePath("bin/polydev")}), 1,
                {"standard output"});
}

TEST(List, IsAnAlignedTable) {
  UseSim(2, "peer,kernel");
  SetEnv("POLYDEV_SIM_MEMORY", "512MiB");
  const Outcome outcome = Polydev({"list"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
  ExpectMentions(outcome.out,
                 {"\ncpu    cpu ", "\nsim:1  sim      Simulated accelerator 1", "512.0 MiB",
                  "emulated: peer, collective\n", "absent: kernel\n", "\nsim      ready  /"});
  const size_t row = outcome.out.find("\nsim:0") + 1;
  EXPECT_EQ(outcome.out.find("512.0", row) - row, outcome.out.find("MEMORY"));
}

TEST(List, GivesEveryStateInJson) {
  UseFakes({});
  const std::string folder = TempFolder() + "/caf\xe9 \"x\"";  // Not UTF-8.
  std::filesystem::create_directory(folder);
  WriteFile(folder + "/libpolydev_acme.so", "");
  WriteFile(folder + "/libpolydev_cut.so", "\177ELF");
  SetEnv("POLYDEV_PLUGIN_PATH", FakePath("acme") + ":" + folder + ":" + FakePath("older"));
  SetEnv("POLYDEV_BACKENDS", "-older");
  const Outcome outcome = Polydev({"list", "--json"});
  EXPECT_EQ(outcome.status, 0);
  const auto json = ParseJson(outcome.out);
  EXPECT_EQ(json.at("/devices/0/place"), "cpu");
  EXPECT_EQ(json.at("/devices/2/place"), "acme:1");
  EXPECT_EQ(json.at("/devices/2/backend"), "acme");
  EXPECT_EQ(json.at("/devices/2/name"), "acme 1");
  EXPECT_EQ(json.at("/devices/2/total_memory"), "1073741824");
  EXPECT_EQ(json.at("/devices/2/capabilities/stream"), "emulated");
  EXPECT_EQ(json.at("/devices/2/capabilities/kernel"), "absent");
  EXPECT_EQ(json.at("/devices/0/capabilities/kernel"), "native");
  std::string states;
  for (const std::string& item : Items(json, "/backends"))
    states += json.at(item + "/name") + "=" + json.at(item + "/state") + " ";
  EXPECT_EQ(states,
            "acme=ready acme=shadowed cut=rejected older=excluded cpu=ready sim=no_devices ");
  EXPECT_EQ(json.at("/backends/0/path"), FakePath("acme"));
  ExpectMentions(json.at("/backends/2/reason"), {"cut short"});
  EXPECT_EQ(FakeLog(), "acme loaded\nacme init\n");
}

TEST(List, StillListsWhenABackendsVariableIsMalformed) {
  SetEnv("POLYDEV_SIM_DEVICES", "two");
  const Outcome outcome = Polydev({"list"});
  EXPECT_EQ(outcome.status, 2);
  ExpectMentions(outcome.out, {"\ncpu ", "rejected"});
  ExpectMentions(outcome.err, {"POLYDEV_SIM_DEVICES='two'"});
}

TEST(Doctor, ExplainsWhyDevicesAreMissing) {
  UseSim(4);
  SetEnv("POLYDEV_PLUGIN_PATH",
         "/no/such/folder:" + FakePath("nolibrary") + ":" + FakePath("secondgpu"));
  SetEnv("POLYDEV_BACKENDS", "-hip");
  SetEnv("FAKE_secondgpu_DEVICES", "-1");
  SetEnv("SIM_VISIBLE_DEVICES", "3,1");
  SetEnv("FLAGS_selected_sims", "3");
  SetEnv("PMI_RANK", "5");
  SetEnv("PMI_SIZE", "8");
  const Outcome outcome = Polydev({"doctor"});
  EXPECT_EQ(outcome.status, 0);
  ExpectMentions(outcome.out, {Api().version(), "! /no/such/folder", "lib/polydev", "! nolibrary",
                               "libacme_runtime.so.1", "version 7.3", "driver is not installed",
                               "! hip", "2 devices with SIM_VISIBLE_DEVICES='3,1'", "use 0",
                               "MPICH: rank 5 of 8", "4 problems found"});
}

TEST(Doctor, FindsNothingWrongWithAFreshTree) {
  ExpectMentions(Polydev({"doctor"}).out, {"No problems found."});
}

TEST(Doctor, WorksWhenNothingElseDoes) {
  SetEnv("POLYDEV_LOG", "loud");
  ExpectFailure(Polydev({"list"}), 2, {"POLYDEV_LOG='loud'"});
  const auto json = ParseJson(Polydev({"doctor", "--json"}).out);
  std::string problems;
  for (const std::string& fact : Items(json, "/facts"))
    problems += json.at(fact + "/problem") == "true" ? json.at(fact + "/text") : "";
  ExpectMentions(problems, {"POLYDEV_LOG='loud'"});
}

TEST(Log, IsSilentUnlessAsked) {
  UseFakes({"nohook"});
  EXPECT_EQ(Polydev({"list"}).err, "");
  SetEnv("POLYDEV_LOG", "info");
  ExpectMentions(Polydev({"list"}).err, {"polydev info: rejected " + FakePath("nohook")});
}

}  // namespace
}  // namespace polydev::test
