// The process-wide switches, read from the environment at the first device query.
#ifndef POLYDEV_CORE_BASE_SETTINGS_H_
#define POLYDEV_CORE_BASE_SETTINGS_H_

#include <cstdint>

namespace polydev::core {

struct Settings {
  uint32_t log_level;   // POLYDEV_LOG
  bool peer_copies;     // POLYDEV_PEER
  uint64_t timeout_ns;  // POLYDEV_TIMEOUT: the limit of waits that take no timeout of their own.
};

// Throws if a variable is malformed.
Settings ReadSettings();

// The first result of ReadSettings.
const Settings& GetSettings();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_SETTINGS_H_
