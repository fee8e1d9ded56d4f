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

TEST(Settings, OfTheAllocatorAreRead) {
  EXPECT_EQ(ReadSettings().allocator.virtual_memory, std::nullopt);
  SetEnv("POLYDEV_ALLOCATOR", " virtual_memory = OFF , limit=4GiB,");
  EXPECT_EQ(ReadSettings().allocator.virtual_memory, false);
  EXPECT_EQ(ReadSettings().allocator.limit_bytes, uint64_t{4} << 30);
  SetEnv("POLYDEV_ALLOCATOR", "limit=4GiB,limit=12.5%");
  EXPECT_EQ(ReadSettings().allocator.limit_bytes, 0);
  EXPECT_EQ(ReadSettings().allocator.limit_share, 0.125);
}

TEST(Settings, AMalformedValueIsNamedWithTheAcceptedForms) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"POLYDEV_LOG", "loud", "error, warn, info, debug"},
      {"POLYDEV_PEER", "0", "off, on"},
      {"POLYDEV_ALLOCATOR", "virtual_memory", "virtual_memory="},
      {"POLYDEV_ALLOCATOR", "virtual_memory=maybe", "on"},
      {"POLYDEV_ALLOCATOR", "limt=1GiB", "limit="},
      {"POLYDEV_ALLOCATOR", "limit=0", "limit="},
      {"POLYDEV_ALLOCATOR", "limit=101%", "80%"},
      {"POLYDEV_ALLOCATOR", "limit=nan%", "80%"},
      {"POLYDEV_ALLOCATOR", "limit=-1GiB", "GiB"},
      {"POLYDEV_ALLOCATOR", "limit=99999999999999999999", "GiB"},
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

TEST(Settings, RefuseAVariableAboveItsLengthLimit) {
  SetEnv("POLYDEV_TRACE", std::string(200000, 'x'));
  EXPECT_THROW(ReadSettings(), Error);
}

}  // namespace
}  // namespace polydev::core
