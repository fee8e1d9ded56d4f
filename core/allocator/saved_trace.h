// Writing a device's records as a trace. docs/memory.md describes the format.
#ifndef POLYDEV_CORE_ALLOCATOR_SAVED_TRACE_H_
#define POLYDEV_CORE_ALLOCATOR_SAVED_TRACE_H_

#include <string>
#include "core/device/device.h"

namespace polydev::core {

void SaveTrace(Device& device, const std::string& path);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_SAVED_TRACE_H_
