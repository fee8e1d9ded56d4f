// What an allocator holds, for callers and for reports.
#ifndef POLYDEV_CORE_ALLOCATOR_STATISTICS_H_
#define POLYDEV_CORE_ALLOCATOR_STATISTICS_H_

#include <polydev/allocator.h>
#include <cstdint>
#include <vector>
#include "core/allocator/allocator.h"

namespace polydev::core {

// Without the pinned figures, which are another allocator's.
polydev_memory_stats ReadStats(Allocator& allocator);

// With the pinned figures.
polydev_memory_stats ReadStats(Device& device);

void ResetPeaks(Device& device, uint32_t flags);

// Every block that has memory, by address.
std::vector<polydev_memory_block> Snapshot(Allocator& allocator);

struct MemoryInfo {
  uint64_t free;
  uint64_t total;
};

// The driver's figures, or else the described total less what the allocator has reserved.
MemoryInfo QueryMemory(Device& device);

// See polydev_memory_set_recording.
void SetRecording(Device& device, uint64_t most, bool resume);
Ledger::Records ReadRecords(Device& device);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_STATISTICS_H_
