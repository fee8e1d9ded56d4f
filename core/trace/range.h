// The caller's named ranges. The trace draws them, and validation's messages name them.
#ifndef POLYDEV_CORE_TRACE_RANGE_H_
#define POLYDEV_CORE_TRACE_RANGE_H_

#include <string_view>

namespace polydev::core {

void BeginRange(std::string_view name);

// Throws if the thread has none open.
void EndRange();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_TRACE_RANGE_H_
