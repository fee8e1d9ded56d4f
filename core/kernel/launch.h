// Launching a kernel.
#ifndef POLYDEV_CORE_KERNEL_LAUNCH_H_
#define POLYDEV_CORE_KERNEL_LAUNCH_H_

#include <polydev/kernel.h>

#include <span>

#include "core/kernel/module.h"
#include "core/stream/stream.h"

namespace polydev::core {

// See polydev_launch. A null stream is the current one of the kernel's device.
void LaunchKernel(Stream* stream, Kernel& kernel, const polydev_grid& grid,
                  std::span<const polydev_arg> args);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_KERNEL_LAUNCH_H_
