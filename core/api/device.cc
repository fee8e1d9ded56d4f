#include <polydev/device.h>

#include "core/api/arguments.h"
#include "core/api/call.h"
#include "core/place/place.h"

using namespace polydev::core;

polydev_status polydev_place_parse(const char* text, polydev_place* place) {
  return SafeCall(__func__, [&] {
    *NotNull(place, "place") = {};
    const Place parsed = ParsePlace(NotNull(text, "text"));
    parsed.type.copy(place->type, kLongestType);
    place->index = parsed.index ? static_cast<int32_t>(*parsed.index) : POLYDEV_DEFAULT_INDEX;
  });
}

polydev_status polydev_device_find(const char* place, polydev_device** device) {
  return Call(
      __func__,
      [&] {
        NotNull(device, "device");
        *device =
            ToHandle(place != nullptr ? &Device::For(Select(ParsePlace(place))) : &DefaultDevice());
      },
      device);
}

polydev_status polydev_device_get(const char* type, int32_t index, polydev_device** device) {
  return Call(
      __func__,
      [&] {
        NotNull(device, "device");
        Place place = {ParseType(NotNull(type, "type"))};
        if (index < POLYDEV_DEFAULT_INDEX) {
          Fail(POLYDEV_INVALID_ARGUMENT, "the index is ", index,
               "; expected 0 or more, or POLYDEV_DEFAULT_INDEX");
        }
        if (index != POLYDEV_DEFAULT_INDEX) place.index = index;
        *device = ToHandle(&Device::For(Select(place)));
      },
      device);
}

polydev_status polydev_device_count(const char* type, uint32_t* count) {
  return Call(
      __func__,
      [&] {
        NotNull(count, "count");
        *count = CountDevices(ParseType(NotNull(type, "type")));
      },
      count);
}

polydev_status polydev_device_describe(polydev_device* device,
                                       polydev_device_properties* properties) {
  return Call(__func__, [&] {
    WriteInfo(properties, "properties", [&] {
      Device& described = DeviceOrCurrent(device);
      const polydev_kernel_table& kernels = described.tables().kernel;
      return polydev_device_properties{.index = described.index(),
                                       .place = described.Name().c_str(),
                                       .backend = described.backend().name().c_str(),
                                       .plugin_path = described.backend().path().c_str(),
                                       .kernel_formats = Has(kernels) ? kernels.formats : "",
                                       .info = &described.info(),
                                       .ordinal = described.ordinal()};
    });
  });
}

polydev_status polydev_device_capability(polydev_device* device, uint32_t index, const char** name,
                                         uint32_t* support) {
  return Call(
      __func__,
      [&] {
        NotNull(name, "name");
        NotNull(support, "support");
        const auto capabilities = Capabilities(DeviceOrCurrent(device).tables());
        if (index >= capabilities.size()) return;
        *name = capabilities[index].name;
        *support = capabilities[index].support;
      },
      name, support);
}

polydev_status polydev_device_current(polydev_device** device) {
  return Call(
      __func__,
      [&] {
        NotNull(device, "device");
        *device = ToHandle(&CurrentDevice());
      },
      device);
}

polydev_status polydev_device_set_current(polydev_device* device, polydev_device** previous) {
  return SafeCall(__func__, [&] {
    Device* before = ExchangeCurrentDevice(FromHandle(device));
    if (previous != nullptr) *previous = ToHandle(before);
  });
}

polydev_status polydev_device_synchronize(polydev_device* device, uint64_t timeout_ns) {
  return Call(__func__, [&] { SynchronizeDevice(DeviceOrCurrent(device), Deadline(timeout_ns)); });
}
