// An allocator's state in words.
#ifndef POLYDEV_CORE_ALLOCATOR_REPORT_H_
#define POLYDEV_CORE_ALLOCATOR_REPORT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include "core/allocator/allocator.h"

namespace polydev::core {

// With the figures, and only the advice that applies. `timed_out` is of the wait for pending
// memory.
[[noreturn]] void FailOutOfMemory(Allocator& allocator, uint64_t bytes, std::string_view cause,
                                  bool timed_out);

// See polydev_memory_summary.
std::string Summary(Device& device);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_REPORT_H_
