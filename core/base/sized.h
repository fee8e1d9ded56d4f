// Structs that cross the ABI start with their own size in bytes, and later releases only append
// members. The other side may therefore have been compiled with a shorter or a longer version.
#ifndef POLYDEV_CORE_BASE_SIZED_H_
#define POLYDEV_CORE_BASE_SIZED_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace polydev::core {

// Reads the leading size of such a struct.
inline uint32_t SizeOf(const void* sized) {
  uint32_t size = 0;
  std::memcpy(&size, sized, sizeof size);
  return size;
}

// Copies the members that both sides know into our T. Members that the source lacks are zero.
template <class T>
T CopySized(const void* sized) {
  T result{};
  std::memcpy(&result, sized, std::min<size_t>(SizeOf(sized), sizeof(T)));
  return result;
}

// A T followed by zeroes. A plugin whose T is longer than ours can read or fill it safely.
template <class T>
struct Padded {
  T value{};
  char room[4096 - sizeof(T)]{};
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_SIZED_H_
