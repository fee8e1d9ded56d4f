#include "backends/level_zero/card.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include "backends/common/driver/objects.h"

namespace polydev::backend::level_zero {

Card::Card(ze_driver_handle_t of, ze_device_handle_t handle) : driver(of), device(handle) {
  Api::zeDeviceGetProperties(device, &properties);
  const auto groups = List(
      ze_command_queue_group_properties_t{.stype =
                                              ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES},
      Api::zeDeviceGetCommandQueueGroupProperties, device);
  const auto group = std::ranges::find_if(groups, [](const auto& one) {
    return (one.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) != 0;
  });
  if (group != groups.end()) {
    queue_group = static_cast<uint32_t>(group - groups.begin());
    queue_count = std::max(group->numQueues, 1U);
    for (uint32_t size = 1; size <= std::min<size_t>(group->maxMemoryFillPatternSize, 16);
         size *= 2)
      pattern_sizes |= size;
  }
  // Only a process that was started with this may use a device's handle with the system manager.
  if (const char* enabled = secure_getenv("ZES_ENABLE_SYSMAN");
      enabled != nullptr && std::strcmp(enabled, "1") == 0) {
    if (uint32_t count = 0;
        Api::zesDeviceEnumMemoryModules.Try(device, &count, nullptr) == ZE_RESULT_SUCCESS) {
      modules = List(zes_mem_handle_t{}, Api::zesDeviceEnumMemoryModules, device);
    }
  }
}

void Card::Describe(polydev_device_info& info) const {
  SetText(info.name, {properties.name, strnlen(properties.name, sizeof properties.name)});
  char architecture[32];
  (void)std::snprintf(architecture, sizeof architecture, "%04x-%04x", properties.vendorId,
                      properties.deviceId);
  SetText(info.architecture, architecture);
  std::memcpy(info.uuid, properties.uuid.id, sizeof info.uuid);
  for (const auto& memory :
       List(ze_device_memory_properties_t{.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES},
            Api::zeDeviceGetMemoryProperties, device)) {
    info.total_memory += memory.totalSize;
  }
  info.max_allocation = properties.maxMemAllocSize;
  info.alignment = 256;
  info.compute_units = properties.numSlices * properties.numSubslicesPerSlice;
  ze_pci_ext_properties_t pci = {.stype = ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES};
  if (Api::zeDevicePciGetPropertiesExt.Try(device, &pci) == ZE_RESULT_SUCCESS) {
    SetText(info.pci_address,
            backend::driver::PciAddress(pci.address.domain, pci.address.bus, pci.address.device,
                                        pci.address.function));
  }
}

}  // namespace polydev::backend::level_zero
