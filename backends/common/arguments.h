// A kernel's arguments, as drivers take them.
#ifndef POLYDEV_BACKENDS_COMMON_ARGUMENTS_H_
#define POLYDEV_BACKENDS_COMMON_ARGUMENTS_H_

#include <polydev/tables/kernel.h>
#include <string>
#include "backends/common/hook.h"

namespace polydev::backend {

// Memory is passed as its address.
inline const void* BytesOf(const polydev_plugin_arg& arg) {
  return arg.kind == POLYDEV_ARG_VALUE ? arg.value : &arg.address;
}
inline uint64_t SizeOf(const polydev_plugin_arg& arg) {
  return arg.kind == POLYDEV_ARG_VALUE ? arg.size : sizeof arg.address;
}

[[noreturn]] inline void RefuseArgumentCount(size_t given, size_t taken) {
  throw Failure(POLYDEV_INVALID_ARGUMENT, "the kernel takes " + std::to_string(taken) +
                                              " arguments, but is given " + std::to_string(given));
}

// Where scratch memory is a parameter, it is one more after the caller's. Throws unless the counts
// fit.
inline bool TakesScratch(const polydev_grid& grid, size_t given, size_t taken) {
  if (grid.shared_bytes != 0 && taken == given + 1) return true;
  if (given != taken) RefuseArgumentCount(given, taken);
  return false;
}

[[noreturn]] inline void RefuseArgument(size_t index, const std::string& why) {
  throw Failure(POLYDEV_INVALID_ARGUMENT, "argument " + std::to_string(index) + " " + why);
}

}  // namespace polydev::backend

#endif  // POLYDEV_BACKENDS_COMMON_ARGUMENTS_H_
