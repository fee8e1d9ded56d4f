// Device memory, straight from the plugin.
#ifndef POLYDEV_CORE_MEMORY_ALLOCATOR_H_
#define POLYDEV_CORE_MEMORY_ALLOCATOR_H_

#include <cstdint>

#include "core/base/ref.h"
#include "core/device/device.h"
#include "core/memory/buffer.h"

namespace polydev::core {

// If memory is short, it first waits for released buffers that queued work still uses.
Ref<Buffer> Allocate(Device& device, uint64_t bytes);

struct MemoryInfo {
  uint64_t free;
  uint64_t total;
};

// The driver's figures, or else the described total less what the core has allocated.
MemoryInfo QueryMemory(Device& device);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_ALLOCATOR_H_
