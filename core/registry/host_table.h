// The core's side of a hook call: the services that plugins get, and the errors that they report.
#ifndef POLYDEV_CORE_REGISTRY_HOST_TABLE_H_
#define POLYDEV_CORE_REGISTRY_HOST_TABLE_H_

#include <polydev/plugin.h>

#include <string>
#include <string_view>

#include "core/base/error.h"

namespace polydev::core {

const polydev_host* HostTable();

// What the hook that just returned `status` on this thread said about it, with the vendor's code.
// Empty if it said nothing.
std::string TakeHookReport(polydev_status status);

// The error for a hook's failure. `what` names the hook, or the work that it answered for.
Error HookError(polydev_status status, std::string_view what);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_HOST_TABLE_H_
