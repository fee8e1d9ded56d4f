// Ranges: named spans of time on one thread, such as "forward", which a program marks with
// polydev_range_begin and polydev_range_end. Ranges nest. The trace draws them on the thread's
// track, and the validator's messages name the range in which an operation was submitted.
#ifndef POLYDEV_CORE_TRACE_RANGE_H_
#define POLYDEV_CORE_TRACE_RANGE_H_

#include <string_view>

namespace polydev::core {

// Keeps the first 1,024 bytes of `name`. Throws if the thread has 4,096 ranges open already.
void BeginRange(std::string_view name);

// Ends the thread's innermost range. Throws if the thread has no range open.
void EndRange();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_TRACE_RANGE_H_
