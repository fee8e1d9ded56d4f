// What is known of a device before it is opened.
#ifndef POLYDEV_BACKENDS_LEVEL_ZERO_CARD_H_
#define POLYDEV_BACKENDS_LEVEL_ZERO_CARD_H_

#include <vector>
#include "backends/level_zero/api.h"

namespace polydev::backend::level_zero {

struct Card {
  Card(ze_driver_handle_t of, ze_device_handle_t handle);

  void Describe(polydev_device_info& info) const;

  ze_driver_handle_t driver;
  ze_device_handle_t device;
  // With this type, `timerResolution` is in cycles for each second.
  ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2,
                                       .type = ZE_DEVICE_TYPE_CPU};
  uint32_t queue_group = 0;  // The first that computes.
  uint32_t queue_count = 1;  // In that group.
  uint32_t pattern_sizes = 0;
  std::vector<zes_mem_handle_t> modules;  // Of memory, if the system manager is enabled.
};

}  // namespace polydev::backend::level_zero

#endif  // POLYDEV_BACKENDS_LEVEL_ZERO_CARD_H_
