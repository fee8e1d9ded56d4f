// Lines on standard error, filtered by POLYDEV_LOG.
#ifndef POLYDEV_CORE_BASE_LOG_H_
#define POLYDEV_CORE_BASE_LOG_H_

#include <polydev/plugin.h>

#include <cstdint>
#include <string_view>

#include "core/base/text.h"

namespace polydev::core {

bool LogEnabled(uint32_t level);
void WriteLog(uint32_t level, std::string_view text);

template <class... Parts>
void Log(uint32_t level, const Parts&... parts) noexcept {
  try {
    if (LogEnabled(level)) WriteLog(level, Concat(parts...));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nowhere is left to report it.
  }
}

// Logs the exception being handled, where no caller can be told of it.
void LogCurrentError(std::string_view doing) noexcept;

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_LOG_H_
