#include "backends/opencl/module.h"

#include <array>
#include <mutex>
#include <vector>
#include "backends/common/arguments.h"
#include "backends/common/host_memory.h"
#include "backends/common/image.h"

namespace polydev::backend::opencl {
namespace {

struct Kernel final : driver::Kernel {
  Owned<cl_kernel, Api::clReleaseKernel> handle;
  std::vector<cl_kernel_arg_address_qualifier> spaces;  // Of each parameter; 0 if it is not known.
  std::mutex mutex;  // The arguments are the kernel's state until it is queued.
};

class Module final : public driver::Module {
 public:
  Module(cl_program program, cl_device_id device) : program_(program) {
    const cl_int result =
        Api::clBuildProgram.Try(program, 1U, &device, "-cl-kernel-arg-info", nullptr, nullptr);
    if (result != CL_SUCCESS)
      Api::Fail(
          result, "clBuildProgram",
          Info<std::string>(Api::clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_LOG));
  }

  std::unique_ptr<driver::Kernel> Find(const char* name) override {
    auto kernel = std::make_unique<Kernel>();
    cl_int result = CL_SUCCESS;
    kernel->handle.reset(Api::clCreateKernel.Raw(program_.get(), name, &result));
    if (result != CL_SUCCESS) Api::Fail(result, "clCreateKernel", name);
    const auto count =
        Info<cl_uint>(Api::clGetKernelInfo, kernel->handle.get(), CL_KERNEL_NUM_ARGS);
    for (cl_uint i = 0; i < count; ++i) {
      kernel->spaces.push_back(Info<cl_kernel_arg_address_qualifier>(
          Api::clGetKernelArgInfo, kernel->handle.get(), i, CL_KERNEL_ARG_ADDRESS_QUALIFIER));
    }
    return kernel;
  }

 private:
  const Owned<cl_program, Api::clReleaseProgram> program_;
};

// A driver would take a value in a pointer's place for one of its own objects, and crash.
void SetArgument(const Kernel& kernel, cl_uint index, const polydev_plugin_arg& arg) {
  const cl_kernel_arg_address_qualifier space = kernel.spaces[index];
  if (arg.kind == POLYDEV_ARG_VALUE) {
    if (space != 0 && space != CL_KERNEL_ARG_ADDRESS_PRIVATE)
      RefuseArgument(index, "is a value, but the kernel takes memory");
    Api::clSetKernelArg(kernel.handle.get(), index, arg.size, arg.value);
  } else {
    if (space == CL_KERNEL_ARG_ADDRESS_PRIVATE || space == CL_KERNEL_ARG_ADDRESS_LOCAL)
      RefuseArgument(index, "is memory, but the kernel takes no global pointer there");
    Api::clSetKernelArgSVMPointer(kernel.handle.get(), index, AsPointer(arg.address));
  }
}

}  // namespace

std::unique_ptr<driver::Module> LoadModule(cl_context context, cl_device_id device,
                                           std::string_view format, std::string_view image) {
  if (format == "spirv") {
    CheckSpirv(image);
    return std::make_unique<Module>(
        Create(Api::clCreateProgramWithIL, context, image.data(), image.size()), device);
  }
  const std::string source(image);
  const char* text = source.c_str();
  return std::make_unique<Module>(
      Create(Api::clCreateProgramWithSource, context, 1U, &text, nullptr), device);
}

void EnqueueLaunch(cl_command_queue queue, driver::Kernel& kernel, const polydev_grid& grid,
                   std::span<const polydev_plugin_arg> args) {
  auto& ours = static_cast<Kernel&>(kernel);
  const bool scratch = TakesScratch(grid, args.size(), ours.spaces.size());
  const std::lock_guard guard(ours.mutex);
  cl_uint index = 0;
  for (const polydev_plugin_arg& arg : args) SetArgument(ours, index++, arg);
  if (scratch) Api::clSetKernelArg(ours.handle.get(), index, grid.shared_bytes, nullptr);
  std::array<size_t, 3> local{};
  std::array<size_t, 3> global{};
  for (size_t axis = 0; axis < 3; ++axis)
    global[axis] = (local[axis] = grid.threads[axis]) * grid.blocks[axis];
  Api::clEnqueueNDRangeKernel(queue, ours.handle.get(), 3U, nullptr, global.data(), local.data(),
                              0U, nullptr, nullptr);
}

}  // namespace polydev::backend::opencl
