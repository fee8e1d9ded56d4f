// Resolving a place to one device of one backend.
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

// Starts only the backend that the place needs, and throws if there is no such device. For a place
// without an index, FLAGS_selected_<type>s picks the device, or else the launcher's local rank.
Selection Select(const Place& place);

// Selects the place in POLYDEV_DEVICE. If that is unset: "gpu" if there is one, or else "cpu".
Selection SelectDefault();

// Returns 0 if the type is unknown or its backend is unavailable. A malformed variable throws.
uint32_t CountDevices(const std::string& type);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_REGISTRY_SELECTION_H_
