#include "core/registry/host_table.h"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <utility>

#include "core/base/log.h"
#include "core/base/process.h"
#include "core/base/sized.h"
#include "core/base/thread_state.h"

namespace polydev::core {
namespace {

using Line = std::array<char, 2048>;

Line Format(const char* format, va_list arguments) {
  Line line{};
  if (format != nullptr) (void)std::vsnprintf(line.data(), line.size(), format, arguments);
  return line;
}

// NOLINTBEGIN(modernize-avoid-variadic-functions): the C ABI's.
polydev_status HostFail(polydev_status status, int64_t vendor_code, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const Line line = Format(format, arguments);
  va_end(arguments);
  try {
    ThisThread().hook_report = HookReport{status, vendor_code, line.data()};
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the status still arrives.
  }
  return status;
}

void HostLog(uint32_t level, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const Line line = Format(format, arguments);
  va_end(arguments);
  Log(level, line.data());
}
// NOLINTEND(modernize-avoid-variadic-functions)

polydev_status HostAtExit(void (*stop)(void*), void* data) {
  if (stop == nullptr) return POLYDEV_INVALID_ARGUMENT;
  try {
    CallAtExit(stop, data);
    return POLYDEV_OK;
  } catch (const std::bad_alloc&) {
    return POLYDEV_OUT_OF_MEMORY;
  }
}

constexpr Padded<polydev_host> kHost = {
    .value = {
        .size = sizeof(polydev_host), .fail = HostFail, .log = HostLog, .at_exit = HostAtExit}};

}  // namespace

const polydev_host* HostTable() { return &kHost.value; }

std::string TakeHookReport(polydev_status status) {
  const auto report = std::exchange(ThisThread().hook_report, std::nullopt);
  if (!report || report->status != status) return "";
  if (report->vendor_code == 0) return report->text;
  return Concat(report->text, " (vendor code ", report->vendor_code, ")");
}

Error HookError(polydev_status status, std::string_view what) {
  std::string cause = TakeHookReport(status);
  if (IsErrorCode(status)) {
    return {status, Concat(what, " failed: ", cause.empty() ? StatusName(status) : cause)};
  }
  return {POLYDEV_FAILED, Concat(what, " returned ", status, ", which is no Polydev error code",
                                 cause.empty() ? "" : ": ", cause)};
}

}  // namespace polydev::core
