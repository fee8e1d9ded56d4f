// An open device.
#ifndef POLYDEV_BACKENDS_LEVEL_ZERO_DEVICE_H_
#define POLYDEV_BACKENDS_LEVEL_ZERO_DEVICE_H_

#include <memory>
#include "backends/common/driver/objects.h"
#include "backends/level_zero/card.h"
#include "backends/level_zero/context.h"

namespace polydev::backend::level_zero {

// The card must outlive it.
std::unique_ptr<driver::Device> OpenDevice(const Card& card, std::shared_ptr<Context> context);

}  // namespace polydev::backend::level_zero

#endif  // POLYDEV_BACKENDS_LEVEL_ZERO_DEVICE_H_
