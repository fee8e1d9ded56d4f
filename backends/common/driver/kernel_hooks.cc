// Modules and kernels.

#include <map>
#include <string>
#include "backends/common/driver/handles.h"

struct polydev_plugin_module {
  std::unique_ptr<polydev::backend::driver::Module> module;
  std::mutex mutex;
  std::map<std::string, std::unique_ptr<polydev::backend::driver::Kernel>> kernels;
};

namespace polydev::backend::driver {
namespace {

using DeviceHandle = polydev_plugin_device*;

void Load(DeviceHandle device, const polydev_plugin_module_desc* desc,
          polydev_plugin_module** module) {
  *module = new polydev_plugin_module{
      .module = device->device->Load(desc->format,
                                     {static_cast<const char*>(desc->image), desc->image_size})};
}

void Unload(DeviceHandle /*device*/, polydev_plugin_module* module) { delete module; }

void Find(DeviceHandle /*device*/, polydev_plugin_module* module, const char* name,
          polydev_plugin_kernel** kernel) {
  const std::lock_guard guard(module->mutex);
  auto known = module->kernels.find(name);
  if (known == module->kernels.end())
    known = module->kernels.emplace(name, module->module->Find(name)).first;
  *kernel = reinterpret_cast<polydev_plugin_kernel*>(known->second.get());
}

void Launch(DeviceHandle device, polydev_plugin_stream* stream, polydev_plugin_kernel* kernel,
            const polydev_grid* grid, const polydev_plugin_arg* args, uint32_t count,
            uint32_t flags) {
  CheckFlags(flags);
  Submit(device, stream,
         [&](Stream& on) { on.Launch(*reinterpret_cast<Kernel*>(kernel), *grid, {args, count}); });
}

}  // namespace

constinit const polydev_kernel_table kKernelTable = {
    .size = sizeof kKernelTable,
    .module_load = Hook<Load>,
    .module_unload = Hook<Unload>,
    .kernel_find = Hook<Find>,
    .launch = Hook<Launch>,
};

}  // namespace polydev::backend::driver
