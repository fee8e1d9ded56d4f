// An open device. Each has a context of its own, since one context's shared virtual memory takes
// room on all of its devices.
#ifndef POLYDEV_BACKENDS_OPENCL_DEVICE_H_
#define POLYDEV_BACKENDS_OPENCL_DEVICE_H_

#include <memory>
#include "backends/common/driver/objects.h"
#include "backends/opencl/api.h"

namespace polydev::backend::opencl {

// That of the largest type, which is what shared virtual memory has by default.
inline constexpr uint64_t kAlignment = 128;

std::unique_ptr<driver::Device> OpenDevice(cl_device_id device);

}  // namespace polydev::backend::opencl

#endif  // POLYDEV_BACKENDS_OPENCL_DEVICE_H_
