// Programs and kernels.
#ifndef POLYDEV_BACKENDS_OPENCL_MODULE_H_
#define POLYDEV_BACKENDS_OPENCL_MODULE_H_

#include <memory>
#include "backends/common/driver/objects.h"
#include "backends/opencl/api.h"

namespace polydev::backend::opencl {

std::unique_ptr<driver::Module> LoadModule(cl_context context, cl_device_id device,
                                           std::string_view format, std::string_view image);

void EnqueueLaunch(cl_command_queue queue, driver::Kernel& kernel, const polydev_grid& grid,
                   std::span<const polydev_plugin_arg> args);

}  // namespace polydev::backend::opencl

#endif  // POLYDEV_BACKENDS_OPENCL_MODULE_H_
