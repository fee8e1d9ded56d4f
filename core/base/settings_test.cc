#include "core/base/settings.h"

#include <gtest/gtest.h>
#include <polydev/plugin.h>

#include "core/base/error.h"
#include "tests/support/system.h"

namespace polydev::core {
namespace {

using test::SetEnv;

TEST(Settings, EmptyMeansUnset) {
  for (const char* name : {"POLYDEV_LOG", "POLYDEV_PEER", "POLYDEV_TIMEOUT"}) SetEnv(name, " ");
  const Settings settings = ReadSettings();
  EXPECT_EQ(settings.log_level, POLYDEV_LOG_WARN);
  EXPECT_TRUE(settings.peer_copies);
  EXPECT_EQ(settings.timeout_ns, 600'000'000'000);
}

TEST(Settings, AreRead) {
  SetEnv("POLYDEV_LOG", "DEBUG\r");
  SetEnv("POLYDEV_PEER", "off");
  SetEnv("POLYDEV_TIMEOUT", "0.25");
  const Settings settings = ReadSettings();
  EXPECT_EQ(settings.log_level, POLYDEV_LOG_DEBUG);
  EXPECT_FALSE(settings.peer_copies);
  EXPECT_EQ(settings.timeout_ns, 250'000'000);
}

TEST(Settings, AMalformedValueIsNamedWithTheAcceptedForms) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"POLYDEV_LOG", "loud", "error, warn, info, debug"},
      {"POLYDEV_PEER", "0", "off, on"},
      {"POLYDEV_TIMEOUT", "10s", "seconds"},
      {"POLYDEV_TIMEOUT", "nan", "seconds"},
      {"POLYDEV_TIMEOUT", "-1", "seconds"},
      {"POLYDEV_TIMEOUT", "1e99", "seconds"}};
  for (const auto& [name, value, accepted] : cases) {
    SetEnv(name, value);
    try {
      ReadSettings();
      ADD_FAILURE() << name << "=" << value;
    } catch (const Error& error) {
      test::ExpectMentions(error.what(), {Concat(name, "='", value, "'"), accepted});
    }
    SetEnv(name, "");
  }
}

}  // namespace
}  // namespace polydev::core
