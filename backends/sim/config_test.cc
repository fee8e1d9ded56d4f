#include "backends/sim/config.h"

#include <polydev/tables/fill.h>
#include <polydev/tables/stream.h>
#include "backends/common/hook.h"
#include "tests/support/fuzz.h"

namespace polydev::backend::sim {
namespace {

TEST(Fuzz, SimsVariablesThatAreAcceptedAreInRange) {
  test::Fuzz<Failure>(
      {"POLYDEV_SIM_DEVICES=2\nPOLYDEV_SIM_SEED=5", "POLYDEV_SIM_FAULTS=copy:fail@3,map:oom",
       "POLYDEV_SIM_MEMORY=100MiB\nPOLYDEV_SIM_ADDRESSES=1GiB", "POLYDEV_SIM_HIDE=stream,fill",
       "POLYDEV_SIM_DELAY=200us"},
      [](const std::string& lines) {
        test::SetOnlyVariables(lines);
        const Config config = ReadConfig({POLYDEV_TABLE_STREAM, POLYDEV_TABLE_FILL});
        EXPECT_LE(config.device_count, kMostDevices);
        EXPECT_LE(config.hidden_tables.size(), 2);
        EXPECT_GE(config.longest_delay.count(), 0);
        for (const FaultRule& rule : config.faults) {
          EXPECT_LT(static_cast<size_t>(rule.hook), kHookNames.size());
          EXPECT_LT(rule.fault, Fault::kNone);
        }
      });
}

}  // namespace
}  // namespace polydev::backend::sim
