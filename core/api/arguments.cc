#include "core/api/arguments.h"

namespace polydev::core {

void FailFlags(uint32_t unknown) {
  Fail(POLYDEV_INVALID_ARGUMENT, "the flags ", FormatHex(unknown),
       " are unknown to this release of Polydev");
}

uint32_t CheckedSize(const void* sized, const char* name) {
  constexpr uint32_t kLeast = 8;
  constexpr uint32_t kMost = 4096;
  const uint32_t size = SizeOf(NotNull(sized, name));
  if (size < kLeast || size > kMost || size % 4 != 0) {
    Fail(POLYDEV_INVALID_ARGUMENT, "`", name, "->size` is ", size,
         "; set it to the size of the struct");
  }
  return size;
}

void CheckNewerMembers(const void* sized, size_t known, const char* name) {
  const std::span bytes(static_cast<const char*>(sized), CheckedSize(sized, name));
  if (bytes.size() > known &&
      std::ranges::any_of(bytes.subspan(known), [](char c) { return c != 0; })) {
    Fail(POLYDEV_UNSUPPORTED, "`", name,
         "` sets members that this release of Polydev does not have");
  }
}

}  // namespace polydev::core
