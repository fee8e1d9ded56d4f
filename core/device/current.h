// Each thread's current device, which a call uses when it is given no device.
#ifndef POLYDEV_CORE_DEVICE_CURRENT_H_
#define POLYDEV_CORE_DEVICE_CURRENT_H_

#include "core/device/device.h"

namespace polydev::core {

// The device of the default place (docs/places.md). The first successful call chooses it for the
// whole process, so later changes to the environment have no effect.
Device& DefaultDevice();

// The device that this thread has set or, if it has set none, the default device.
Device& CurrentDevice();

// Sets this thread's device. Null means no device of its own. Returns the previous setting.
Device* ExchangeCurrentDevice(Device* device);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_DEVICE_CURRENT_H_
