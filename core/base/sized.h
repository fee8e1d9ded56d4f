// Structs that start with their size, and so may come from an older or a newer header.
#ifndef POLYDEV_CORE_BASE_SIZED_H_
#define POLYDEV_CORE_BASE_SIZED_H_

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace polydev::core {

inline uint32_t SizeOf(const void* sized) {
  uint32_t size = 0;
  std::memcpy(&size, sized, sizeof size);
  return size;
}

// The members that both sides know; the others are zero.
template <class T>
T CopySized(const void* sized) {
  T result{};
  std::memcpy(&result, sized, std::min<size_t>(SizeOf(sized), sizeof(T)));
  return result;
}

// A T with zeroes behind it, for a plugin whose header makes T longer than ours does.
template <class T>
struct Padded {
  T value{};
  char room[4096 - sizeof(T)]{};
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_SIZED_H_
