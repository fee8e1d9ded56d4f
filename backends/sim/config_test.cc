#include "backends/sim/config.h"

#include <gtest/gtest.h>
#include <polydev/tables/fill.h>
#include <polydev/tables/stream.h>
#include "backends/common/hook.h"
#include "tests/support/system.h"

namespace polydev::backend::sim {
namespace {

TEST(Config, HasTheValuesOfItsVariables) {
  test::SetEnv("POLYDEV_SIM_DEVICES", "2");
  test::SetEnv("POLYDEV_SIM_MEMORY", "100MiB");
  test::SetEnv("POLYDEV_SIM_HIDE", "fill");
  test::SetEnv("POLYDEV_SIM_DELAY", "200us");
  test::SetEnv("POLYDEV_SIM_FAULTS", "copy:fail@3");
  const Config config = ReadConfig({POLYDEV_TABLE_STREAM, POLYDEV_TABLE_FILL});
  EXPECT_EQ(config.device_count, 2);
  EXPECT_EQ(config.memory, 100 << 20);
  EXPECT_EQ(config.hidden_tables, decltype(config.hidden_tables){POLYDEV_TABLE_FILL});
  EXPECT_EQ(config.longest_delay.count(), 200);
  ASSERT_EQ(config.faults.size(), 1);
  EXPECT_EQ(config.faults[0].hook, Hook::copy);
  EXPECT_EQ(config.faults[0].fault, Fault::kFail);
  EXPECT_EQ(config.faults[0].call, 3);

  test::SetEnv("POLYDEV_SIM_DEVICES", "65");
  EXPECT_THROW(ReadConfig({POLYDEV_TABLE_FILL}), Failure);
}

}  // namespace
}  // namespace polydev::backend::sim
