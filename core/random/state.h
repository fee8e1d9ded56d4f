// A generator's state, and its saved form, which docs/graphs.md describes.
#ifndef POLYDEV_CORE_RANDOM_STATE_H_
#define POLYDEV_CORE_RANDOM_STATE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace polydev::core {

struct RandomState {
  static constexpr size_t kSavedSize = 32;

  // Throws if the bytes are no state.
  static RandomState Read(std::span<const std::byte> saved);
  std::array<std::byte, kSavedSize> Save() const;

  uint64_t seed = 0;
  uint64_t offset = 0;
  // If it is not 0, the seed is each replay's own, and the offset counts from its first block.
  uint32_t capture = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_RANDOM_STATE_H_
