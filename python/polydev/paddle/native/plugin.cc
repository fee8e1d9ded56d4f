// The entry point, and the hooks that choose devices.

#include <numeric>
#include "adapter.h"

namespace polydev::for_paddle {
namespace {

// Paddle sets the device on some of its threads only. The others follow the last choice.
std::atomic<int> last_chosen = 0;
thread_local int chosen = -1;

int CurrentIndex() { return chosen >= 0 ? chosen : last_chosen.load(); }

void AddDeviceHooks(C_DeviceInterface& hooks) {
  hooks.set_device = [](C_Device device) {
    return Hook([&] {
      DeviceOf(device);
      last_chosen = chosen = device->id;
    });
  };
  hooks.get_device = [](C_Device device) { return Hook([&] { device->id = CurrentIndex(); }); };
  static const size_t count = Device::Count(POLYDEV_PADDLE_BACKEND);
  hooks.get_device_count = [](size_t* result) { return Hook([&] { *result = count; }); };
  hooks.get_device_list = [](size_t* all) { return Hook([&] { std::iota(all, all + count, 0); }); };
}

void Describe(CustomRuntimeParams& params) {
  if (params.size != sizeof params || params.interface->size != sizeof(C_DeviceInterface))
    throw std::runtime_error(
        "it was built for another version of Paddle; run `python -m polydev.paddle` again");
  Api(access(POLYDEV_PADDLE_CORE, F_OK) == 0 ? POLYDEV_PADDLE_CORE : nullptr);
  Device(POLYDEV_PADDLE_BACKEND, 0).properties();
  for (const auto add : {AddDeviceHooks, AddStreamHooks, AddMemoryHooks, AddCollectiveHooks})
    add(*params.interface);
  RegisterKernels();
  params.device_type = const_cast<char*>(POLYDEV_PADDLE_TYPE);
  params.sub_device_type = const_cast<char*>("polydev");
}

}  // namespace

Device CurrentDevice() { return {POLYDEV_PADDLE_BACKEND, CurrentIndex()}; }

}  // namespace polydev::for_paddle

// Paddle goes on without a plugin that leaves `device_type` null.
[[gnu::visibility("default")]] void InitPlugin(CustomRuntimeParams* params) {
  params->version = {PADDLE_CUSTOM_RUNTIME_MAJOR_VERSION, PADDLE_CUSTOM_RUNTIME_MINOR_VERSION,
                     PADDLE_CUSTOM_RUNTIME_PATCH_VERSION};
  try {
    polydev::for_paddle::Describe(*params);
  } catch (const std::exception& error) {
    params->device_type = nullptr;
    (void)std::fprintf(stderr,
                       "polydev: Paddle goes without the device " POLYDEV_PADDLE_TYPE ": %s\n",
                       error.what());
  }
}
