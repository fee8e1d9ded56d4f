// Page-locked host memory. Without the plugin's table it is ordinary host memory.
#ifndef POLYDEV_CORE_MEMORY_PINNED_H_
#define POLYDEV_CORE_MEMORY_PINNED_H_

#include <cstdint>

#include "core/base/ref.h"
#include "core/device/device.h"
#include "core/memory/buffer.h"

namespace polydev::core {

// Locks `host_memory`, which stays the caller's, or if that is null allocates.
Ref<Buffer> MakePinned(Device& device, uint64_t bytes, void* host_memory);

// The device to pin with when the caller names none. A thread that only loads data has chosen no
// device, and must not open the default one while the process works on another.
Device& DeviceForPinning();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_PINNED_H_
