// An allocator's state in words.
#ifndef POLYDEV_CORE_ALLOCATOR_REPORT_H_
#define POLYDEV_CORE_ALLOCATOR_REPORT_H_

#include <cstdint>
#include <string>
#include <string_view>
#include "core/allocator/allocator.h"

namespace polydev::core {

// Throws the out-of-memory error, with the allocator's figures and only the advice that applies.
// `timed_out` says that the wait for pending memory, or for the right to free, ran out of time.
[[noreturn]] void FailOutOfMemory(Allocator& allocator, uint64_t bytes, std::string_view cause,
                                  bool timed_out);

// See polydev_memory_summary.
std::string Summary(Device& device);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_REPORT_H_
