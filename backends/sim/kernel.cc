#include <list>
#include <string>
#include <vector>

#include "backends/common/host_memory.h"
#include "backends/common/host_module.h"
#include "backends/sim/hooks.h"

namespace polydev::backend::sim {
namespace {

struct Module;

struct Kernel {
  Module& module;
  std::string name;
  polydev_host_kernel function;
};

struct Module {
  std::shared_ptr<HostModule> code;  // Queued launches share it.
  std::mutex mutex;
  std::map<std::string, Kernel> kernels;
};

// A launch that borrows nothing from its caller.
struct Launch {
  void Run() const {
    try {
      RunHostKernel(kernel.function, grid, args);
    } catch (const Failure& failure) {
      throw Failure(failure.status(), "the launch of '" + kernel.name + "': " + failure.what());
    }
  }

  const Kernel& kernel;
  std::shared_ptr<HostModule> code;
  polydev_grid grid;
  std::vector<polydev_plugin_arg> args;
  std::list<std::string> values;
  std::vector<Memory::Claim> claims;
};

polydev_status Load(polydev_plugin_device* handle, const polydev_plugin_module_desc* desc,
                    polydev_plugin_module** module) {
  return RunHook(handle, Hook::module_load, [&](Device& device) {
    *module = reinterpret_cast<polydev_plugin_module*>(
        new Module{.code = std::make_shared<HostModule>(*desc)});
    ++device.census().modules;
  });
}

polydev_status Unload(polydev_plugin_device* handle, polydev_plugin_module* module) {
  return RunHook(handle, Hook::module_unload, [&](Device& device) {
    const auto* doomed = reinterpret_cast<Module*>(module);
    if (doomed->code.use_count() > 1)
      device.Violation("a module was unloaded while a launch is queued");
    delete doomed;
    --device.census().modules;
  });
}

polydev_status Find(polydev_plugin_device* handle, polydev_plugin_module* module, const char* name,
                    polydev_plugin_kernel** kernel) {
  return RunHook(handle, Hook::kernel_find, [&](Device&) {
    Module& owner = *reinterpret_cast<Module*>(module);
    const std::lock_guard guard(owner.mutex);
    Kernel& found =
        owner.kernels.emplace(name, Kernel{owner, name, owner.code->Find(name)}).first->second;
    *kernel = reinterpret_cast<polydev_plugin_kernel*>(&found);
  });
}

polydev_status QueueLaunch(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                           polydev_plugin_kernel* kernel_handle, const polydev_grid* grid,
                           const polydev_plugin_arg* args, uint32_t arg_count, uint32_t flags) {
  return RunWorkHook(handle, stream, Hook::launch, [&](Device& device) {
    CheckFlags(flags);
    const Kernel& kernel = *reinterpret_cast<Kernel*>(kernel_handle);
    auto launch = std::make_shared<Launch>(
        Launch{kernel, kernel.module.code, *grid, {args, args + arg_count}});
    for (polydev_plugin_arg& arg : launch->args) {
      if (arg.kind == POLYDEV_ARG_VALUE) {
        arg.value =
            launch->values.emplace_back(static_cast<const char*>(arg.value), arg.size).data();
      } else if (arg.size != 0) {
        arg.address = AsAddress(
            launch->claims.emplace_back(device.memory().Translate(arg.address, arg.size)).get());
      }
    }
    return [launch] { launch->Run(); };
  });
}

}  // namespace

const polydev_kernel_table kKernelTable = {
    .size = sizeof kKernelTable,
    .formats = kHostFormats,
    .module_load = Load,
    .module_unload = Unload,
    .kernel_find = Find,
    .launch = QueueLaunch,
};

}  // namespace polydev::backend::sim
