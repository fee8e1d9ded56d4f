// The core's side of a hook call: the services that plugins get, and the errors that they report.
#ifndef POLYDEV_CORE_REGISTRY_HOST_TABLE_H_
#define POLYDEV_CORE_REGISTRY_HOST_TABLE_H_

#include <polydev/plugin.h>

#include <string>
#include <string_view>

#include "core/base/error.h"

namespace polydev::core {

// The functions that a plugin may call: to explain a failure, to log, and to be told of exit.
const polydev_host* HostTable();

// Call this right after a hook has returned `status`, on the same thread. Returns and clears the
// explanation that the hook gave, with the vendor's error code. Returns "" if the hook gave none.
std::string TakeHookReport(polydev_status status);

// Makes the error for a hook that has just failed, from `status` and the hook's explanation. `what`
// is the subject of the message: the hook, or the queued work whose failure the hook reported.
Error HookError(polydev_status status, std::string_view what);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_HOST_TABLE_H_
