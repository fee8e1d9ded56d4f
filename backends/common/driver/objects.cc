#include "backends/common/driver/objects.h"

#include <cstdio>

namespace polydev::backend::driver {

std::string PciAddress(uint32_t domain, uint32_t bus, uint32_t device, uint32_t function) {
  char text[48];
  (void)std::snprintf(text, sizeof text, "%04x:%02x:%02x.%x", domain, bus, device, function);
  return text;
}

}  // namespace polydev::backend::driver
