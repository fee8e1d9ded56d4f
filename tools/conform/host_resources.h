// What the host has to spare, and what this process holds of it.
#ifndef POLYDEV_TOOLS_CONFORM_HOST_RESOURCES_H_
#define POLYDEV_TOOLS_CONFORM_HOST_RESOURCES_H_

#include <cstdint>

namespace polydev::conform {

// Within the limit of the process's control group, if it has one.
uint64_t AvailableHostMemory();

struct Holdings {
  static Holdings Now();

  int64_t resident_bytes;
  int64_t heap_bytes;
  int64_t threads;
  int64_t descriptors;
};

}  // namespace polydev::conform

#endif  // POLYDEV_TOOLS_CONFORM_HOST_RESOURCES_H_
