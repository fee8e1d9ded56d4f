// The limits that `ulimit -v` and `ulimit -d` put on the process.
#ifndef POLYDEV_CORE_ALLOCATOR_ADDRESS_LIMITS_H_
#define POLYDEV_CORE_ALLOCATOR_ADDRESS_LIMITS_H_

#include <sys/resource.h>
#include <cstdint>

namespace polydev::core {

// The soft limit in bytes of RLIMIT_AS or RLIMIT_DATA, which is RLIM_INFINITY if there is none.
inline uint64_t ProcessLimit(int resource) {
  rlimit limit = {.rlim_cur = RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_ADDRESS_LIMITS_H_
