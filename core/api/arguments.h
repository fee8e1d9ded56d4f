// Checking and converting the arguments of public functions.
#ifndef POLYDEV_CORE_API_ARGUMENTS_H_
#define POLYDEV_CORE_API_ARGUMENTS_H_

#include <polydev/polydev.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "core/api/handles.h"
#include "core/base/error.h"
#include "core/base/sized.h"
#include "core/device/current.h"
#include "core/stream/current.h"

namespace polydev::core {

template <class T>
T* NotNull(T* pointer, const char* name) {
  if (pointer == nullptr) [[unlikely]]
    Fail(POLYDEV_INVALID_ARGUMENT, "`", name, "` is NULL");
  return pointer;
}

// The object behind a handle that must not be NULL.
template <class Handle>
auto& Required(Handle* handle, const char* name) {
  return *FromHandle(NotNull(handle, name));
}

// A caller's array, which may be NULL only if it is empty.
template <class T>
std::span<const T> Array(const T* items, uint64_t count, const char* name) {
  return {count == 0 ? items : NotNull(items, name), count};
}

// Like Array, for the arguments of a launch, whose buffers are handles too.
inline std::span<const polydev_arg> Args(const polydev_arg* args, uint32_t count,
                                         const char* name) {
  const std::span<const polydev_arg> all = Array(args, count, name);
  if (Validating() && count <= POLYDEV_MAX_ARGS) {
    for (const polydev_arg& arg : all) CheckHandles(arg.at.buffer);
  }
  return all;
}

inline Device& DeviceOrCurrent(polydev_device* device) {
  return device != nullptr ? *FromHandle(device) : CurrentDevice();
}

inline Stream& StreamOrCurrent(polydev_stream* stream) {
  return stream != nullptr ? *FromHandle(stream) : CurrentStream(CurrentDevice());
}

[[noreturn]] void FailFlags(uint32_t unknown);

inline void CheckFlags(uint32_t flags, uint32_t known = 0) {
  if ((flags & ~known) != 0) [[unlikely]]
    FailFlags(flags & ~known);
}

// Returns the size at the start of a caller's struct, or throws if that is not believable.
uint32_t CheckedSize(const void* sized, const char* name);

// Refuses a struct from a newer header that asks for something beyond the first `known` bytes.
void CheckNewerMembers(const void* sized, size_t known, const char* name);

// Copies a caller's descriptor from any release. Members that its header lacked are 0.
template <class Desc>
Desc ReadDesc(const Desc* desc) {
  if (desc != nullptr && SizeOf(desc) == sizeof(Desc)) [[likely]]
    return *desc;
  CheckNewerMembers(desc, sizeof(Desc), "desc");
  return CopySized<Desc>(desc);
}

template <class Desc>
Desc ReadOptionalDesc(const Desc* desc) {
  return desc != nullptr ? ReadDesc(desc) : Desc{};
}

// Clears a caller's struct, then writes as much of `make()` as fits. Its size is left alone.
template <class Info, class Make>
void WriteInfo(Info* out, const char* name, const Make& make) {
  const uint32_t size = CheckedSize(out, name);
  std::memset(reinterpret_cast<char*>(out) + sizeof size, 0, size - sizeof size);
  Info info = make();
  info.size = size;
  std::memcpy(out, &info, std::min<size_t>(size, sizeof info));
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_API_ARGUMENTS_H_
