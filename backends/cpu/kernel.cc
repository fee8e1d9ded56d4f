#include "backends/common/hook.h"
#include "backends/common/host_module.h"
#include "backends/cpu/hooks.h"

namespace polydev::backend::cpu {
namespace {

// A module's handle is a HostModule, and a kernel's is the function itself.

polydev_status Load(polydev_plugin_device* /*device*/, const polydev_plugin_module_desc* desc,
                    polydev_plugin_module** module) {
  return Guard([&] { *module = reinterpret_cast<polydev_plugin_module*>(new HostModule(*desc)); });
}

polydev_status Unload(polydev_plugin_device* /*device*/, polydev_plugin_module* module) {
  delete reinterpret_cast<HostModule*>(module);
  return POLYDEV_OK;
}

polydev_status Find(polydev_plugin_device* /*device*/, polydev_plugin_module* module,
                    const char* name, polydev_plugin_kernel** kernel) {
  return Guard([&] {
    *kernel =
        reinterpret_cast<polydev_plugin_kernel*>(reinterpret_cast<HostModule*>(module)->Find(name));
  });
}

polydev_status Launch(polydev_plugin_device* /*device*/, polydev_plugin_stream* /*stream*/,
                      polydev_plugin_kernel* kernel, const polydev_grid* grid,
                      const polydev_plugin_arg* args, uint32_t arg_count, uint32_t flags) {
  return Guard([&] {
    CheckFlags(flags);
    RunHostKernel(reinterpret_cast<polydev_host_kernel>(kernel), *grid, {args, arg_count});
  });
}

}  // namespace

const polydev_kernel_table kKernelTable = {
    .size = sizeof kKernelTable,
    .formats = kHostFormats,
    .module_load = Load,
    .module_unload = Unload,
    .kernel_find = Find,
    .launch = Launch,
};

}  // namespace polydev::backend::cpu
