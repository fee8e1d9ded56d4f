#include "core/base/settings.h"

#include <polydev/plugin.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>

#include "core/base/environment.h"
#include "core/base/lazy.h"
#include "core/base/text.h"

namespace polydev::core {
namespace {

constinit Lazy<Settings> settings;

// The position of the variable's value among `words`.
uint32_t ReadChoice(const std::string& name, const std::vector<std::string>& words,
                    uint32_t if_unset) {
  const auto value = Variable(name);
  if (!value) return if_unset;
  const auto found = std::ranges::find(words, Lower(*value));
  if (found == words.end()) FailMalformed(name, *value, "one of " + Join(words, ", "));
  return static_cast<uint32_t>(found - words.begin());
}

uint64_t ReadTimeout() {
  const std::string name = "POLYDEV_TIMEOUT";
  const std::string value = Variable(name).value_or("600");
  double seconds = 0;
  const char* last = value.data() + value.size();
  const auto [end, error] = std::from_chars(value.data(), last, seconds);
  if (error != std::errc() || end != last || !(seconds > 0 && seconds <= 1e9)) {
    FailMalformed(name, value, "seconds above 0 and up to 1000000000, such as 600 or 0.5");
  }
  return static_cast<uint64_t>(seconds * 1e9);
}

}  // namespace

Settings ReadSettings() {
  return {
      .log_level = ReadChoice("POLYDEV_LOG", {"error", "warn", "info", "debug"}, POLYDEV_LOG_WARN),
      .peer_copies = ReadChoice("POLYDEV_PEER", {"off", "on"}, 1) == 1,
      .timeout_ns = ReadTimeout(),
      .validate = ReadChoice("POLYDEV_VALIDATE", {"0", "1"}, 0) == 1,
      .trace_path = Variable("POLYDEV_TRACE").value_or(""),
  };
}

const Settings& GetSettings() {
  return settings.Get([] {
    Settings read = ReadSettings();
    using namespace settings_internal;
    switches = (read.validate ? kValidate : 0) | (read.trace_path.empty() ? 0 : kTrace);
    return read;
  });
}

}  // namespace polydev::core
