#include "backends/level_zero/module.h"

#include <mutex>
#include "backends/common/arguments.h"
#include "backends/common/image.h"

namespace polydev::backend::level_zero {
namespace {

struct Kernel final : driver::Kernel {
  ~Kernel() override {
    if (handle != nullptr) Quietly([&] { Api::zeKernelDestroy(handle); });
  }

  ze_kernel_handle_t handle = nullptr;
  ze_kernel_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES};
  std::mutex mutex;  // The arguments are the kernel's state until it is appended.
};

std::string TakeLog(ze_module_build_log_handle_t log) {
  if (log == nullptr) return "";
  size_t size = 0;
  Api::zeModuleBuildLogGetString.Try(log, &size, nullptr);
  std::string text(size, '\0');
  Api::zeModuleBuildLogGetString.Try(log, &size, text.data());
  Api::zeModuleBuildLogDestroy.Try(log);
  return text.substr(0, text.find('\0'));
}

class Module final : public driver::Module {
 public:
  Module(ze_context_handle_t context, ze_device_handle_t device, const ze_module_desc_t& desc) {
    ze_module_build_log_handle_t log = nullptr;
    const ze_result_t result = Api::zeModuleCreate.Try(context, device, &desc, &handle_, &log);
    const std::string text = TakeLog(log);
    if (result != ZE_RESULT_SUCCESS) Api::Fail(result, "zeModuleCreate", text);
  }

  ~Module() override {
    Quietly([&] { Api::zeModuleDestroy(handle_); });
  }

  std::unique_ptr<driver::Kernel> Find(const char* name) override {
    auto kernel = std::make_unique<Kernel>();
    const ze_kernel_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
    const ze_result_t result = Api::zeKernelCreate.Try(handle_, &desc, &kernel->handle);
    if (result != ZE_RESULT_SUCCESS) Api::Fail(result, "zeKernelCreate", name);
    Api::zeKernelGetProperties(kernel->handle, &kernel->properties);
    return kernel;
  }

 private:
  ze_module_handle_t handle_ = nullptr;
};

}  // namespace

std::unique_ptr<driver::Module> LoadModule(ze_context_handle_t context, ze_device_handle_t device,
                                           std::string_view format, std::string_view image) {
  if (format == "spirv") CheckSpirv(image);
  const ze_module_desc_t desc = {
      .stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
      .format = format == "spirv" ? ZE_MODULE_FORMAT_IL_SPIRV : ZE_MODULE_FORMAT_NATIVE,
      .inputSize = image.size(),
      .pInputModule = reinterpret_cast<const uint8_t*>(image.data()),
      .pBuildFlags = ""};
  return std::make_unique<Module>(context, device, desc);
}

void AppendLaunch(ze_command_list_handle_t list, driver::Kernel& kernel, const polydev_grid& grid,
                  std::span<const polydev_plugin_arg> args) {
  auto& ours = static_cast<Kernel&>(kernel);
  const bool scratch = TakesScratch(grid, args.size(), ours.properties.numKernelArgs);
  const std::lock_guard guard(ours.mutex);
  Api::zeKernelSetGroupSize(ours.handle, grid.threads[0], grid.threads[1], grid.threads[2]);
  uint32_t index = 0;
  for (const polydev_plugin_arg& arg : args)
    Api::zeKernelSetArgumentValue(ours.handle, index++, SizeOf(arg), BytesOf(arg));
  if (scratch) Api::zeKernelSetArgumentValue(ours.handle, index, grid.shared_bytes, nullptr);
  const ze_group_count_t groups = {grid.blocks[0], grid.blocks[1], grid.blocks[2]};
  Api::zeCommandListAppendLaunchKernel(list, ours.handle, &groups, nullptr, 0U, nullptr);
}

}  // namespace polydev::backend::level_zero
