// From a place to one device of one backend.
#ifndef POLYDEV_CORE_REGISTRY_SELECTION_H_
#define POLYDEV_CORE_REGISTRY_SELECTION_H_

#include <cstdint>
#include <string>

#include "core/place/place.h"
#include "core/registry/backend.h"

namespace polydev::core {

struct Selection {
  Backend& backend;  // Started, with a usable device at `index`.
  uint32_t index;
};

// Starts only the backend concerned. Throws if there is no such device.
Selection Select(const Place& place);

// POLYDEV_DEVICE, else `gpu` if there is one, else `cpu`.
Selection SelectDefault();

// 0 unless the type's backend is ready. Throws only for a malformed variable.
uint32_t CountDevices(const std::string& type);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_SELECTION_H_
