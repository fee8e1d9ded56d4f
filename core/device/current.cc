#include "core/device/current.h"

#include <utility>

#include "core/base/thread_state.h"

namespace polydev::core {
namespace {

constinit Lazy<Device*> default_device;

}  // namespace

Device& DefaultDevice() {
  return *default_device.Get([] { return &Device::For(SelectDefault()); });
}

Device& CurrentDevice() {
  Device* device = ThisThread().current_device;
  return device != nullptr ? *device : DefaultDevice();
}

Device* ExchangeCurrentDevice(Device* device) {
  return std::exchange(ThisThread().current_device, device);
}

}  // namespace polydev::core
