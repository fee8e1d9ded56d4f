// A generator's state, and its saved form, which docs/graphs.md describes.
#ifndef POLYDEV_CORE_RANDOM_STATE_H_
#define POLYDEV_CORE_RANDOM_STATE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace polydev::core {

// The whole state of a Philox generator: its key, and the number of its next block of 16 bytes.
struct RandomState {
  static constexpr size_t kSavedSize = 32;

  // Throws if the bytes are no state.
  static RandomState Read(std::span<const std::byte> saved);
  std::array<std::byte, kSavedSize> Save() const;

  uint64_t seed = 0;
  uint64_t offset = 0;
  // The capture in which the state was taken, or 0. In a capture the seed is each replay's own, and
  // the offset counts from that replay's first block.
  uint32_t capture = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_RANDOM_STATE_H_
