// `polydev doctor` and `list` beside a plugin that hangs, crashes or exits while it starts.
#include <gtest/gtest.h>
#include <sys/resource.h>

#include "tests/support/product.h"

namespace polydev::test {
namespace {

class AFaultyPlugin : public testing::Test {
 protected:
  AFaultyPlugin() {
    const rlimit no_core = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    UseFakes({"acme", "firstgpu", "unified"});
  }
};

TEST_F(AFaultyPlugin, IsNamedByDoctorWhereverItCrashes) {
  for (const std::string hook : {"loaded", "init", "device_describe"}) {
    SetEnv("FAKE_acme_FAULT", hook + ":abort");
    const Outcome outcome = Polydev({"doctor"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    ExpectMentions(outcome.out, {"! acme", "crashed while starting (Aborted)", FakePath("acme"),
                                 "served by unified", "1 problem found"});
  }
}

TEST_F(AFaultyPlugin, IsGivenUpAtTheTimeoutIfItHangs) {
  SetEnv("FAKE_acme_FAULT", "init:hang");
  SetEnv("POLYDEV_TIMEOUT", "2");
  ExpectMentions(Polydev({"doctor"}).out, {"! acme", "hung while starting", "served by unified"});
}

TEST_F(AFaultyPlugin, LeavesTheOtherDevicesInTheList) {
  SetEnv("FAKE_acme_FAULT", "init:exit");
  SetEnv("FAKE_firstgpu_FAULT", "loaded:abort");
  const Outcome outcome = Polydev({"list"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  ExpectMentions(outcome.out, {"\ncpu ", "\nunified:1 ", "acme      rejected", "firstgpu  rejected",
                               "ended the process while starting", "crashed while starting"});
}

TEST_F(AFaultyPlugin, DoesNotChangeWhatIsSaidOfTheUsersFilter) {
  SetEnv("FAKE_firstgpu_FAULT", "init:abort");
  for (const std::string filter : {"-unified", "acme,firstgpu"}) {
    SetEnv("POLYDEV_BACKENDS", filter);
    ExpectMentions(Polydev({"doctor"}).out,
                   {"firstgpu: it crashed while starting", "served by acme",
                    "unified: POLYDEV_BACKENDS='" + filter + "' excludes it", "1 problem found"});
  }
}

}  // namespace
}  // namespace polydev::test
