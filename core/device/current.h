// The thread's current device.
#ifndef POLYDEV_CORE_DEVICE_CURRENT_H_
#define POLYDEV_CORE_DEVICE_CURRENT_H_

#include "core/device/device.h"

namespace polydev::core {

// The default place's device. The first answer stays.
Device& DefaultDevice();

// The one that the thread set, else the default.
Device& CurrentDevice();

// Null unsets it. Returns what was set before.
Device* ExchangeCurrentDevice(Device* device);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_DEVICE_CURRENT_H_
