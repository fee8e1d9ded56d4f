// Page-locking the caller's host memory. Without the plugin's table it stays as it is.
#ifndef POLYDEV_CORE_MEMORY_PINNED_H_
#define POLYDEV_CORE_MEMORY_PINNED_H_

#include <cstdint>

#include "core/base/ref.h"
#include "core/device/device.h"
#include "core/memory/buffer.h"

namespace polydev::core {

// The memory stays the caller's.
Ref<Buffer> PinCallersMemory(Device& device, void* memory, uint64_t bytes);

// The device to pin with when the caller names none. A thread that only loads data has chosen no
// device, and must not open the default one while the process works on another.
Device& DeviceForPinning();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_PINNED_H_
