// The checked arguments of a launch or of native work, on the caller's stack.
#ifndef POLYDEV_CORE_KERNEL_ARGUMENTS_H_
#define POLYDEV_CORE_KERNEL_ARGUMENTS_H_

#include <polydev/kernel.h>
#include <polydev/tables/kernel.h>

#include <array>
#include <cstddef>
#include <span>

#include "core/memory/buffer.h"
#include "core/stream/queue/operation.h"

namespace polydev::core {

inline Pointer ToPointer(polydev_pointer pointer) {
  return {reinterpret_cast<const Buffer*>(pointer.buffer), pointer.offset};
}

class Arguments {
 public:
  // Throws if one is malformed or out of bounds.
  explicit Arguments(std::span<const polydev_arg> args);

  std::span<const polydev_plugin_arg> for_plugin() const { return {args_.data(), count_}; }
  size_t value_bytes() const { return value_bytes_; }

  // One access for each argument that is memory and not empty, and for whatever AddUse has added.
  std::span<const Access> accesses() const { return {accesses_.data(), access_count_}; }

  // Adds one object that is no memory.
  void AddUse(Resource& resource) {
    accesses_.at(access_count_++) = {{.resource = &resource}, POLYDEV_ARG_READ};
  }

 private:
  void Add(const polydev_arg& arg);

  // Left uninitialised: they are large, and a launch uses few.
  std::array<polydev_plugin_arg, POLYDEV_MAX_ARGS> args_;
  std::array<Access, POLYDEV_MAX_ARGS + 1> accesses_;
  size_t count_ = 0;
  size_t access_count_ = 0;
  size_t value_bytes_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_KERNEL_ARGUMENTS_H_
