#include "core/random/state.h"

#include <algorithm>
#include <bit>
#include <string_view>
#include "core/base/error.h"
#include "core/base/text.h"

namespace polydev::core {
namespace {

constexpr std::array<char, 8> kMagic = {'p', 'o', 'l', 'y', 'r', 'a', 'n', 'd'};
constexpr uint32_t kVersion = 1;

struct Saved {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t capture;
  uint64_t seed;
  uint64_t offset;
};
static_assert(sizeof(Saved) == RandomState::kSavedSize &&
              std::endian::native == std::endian::little);

}  // namespace

RandomState RandomState::Read(std::span<const std::byte> saved) {
  std::array<std::byte, kSavedSize> bytes{};
  std::copy_n(saved.begin(), std::min(saved.size(), kSavedSize), bytes.begin());
  const auto state = std::bit_cast<Saved>(bytes);
  if (state.magic != kMagic)
    Fail(POLYDEV_INVALID_ARGUMENT, "the ", Count(saved.size(), "byte"),
         " are no state of Polydev's generator, which starts with 'polyrand'");
  if (state.version != kVersion && saved.size() >= offsetof(Saved, capture)) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the state has format version ", state.version,
         ", and this release of Polydev reads version ", kVersion);
  }
  if (saved.size() != kSavedSize)
    Fail(POLYDEV_INVALID_ARGUMENT, "the state has ", Count(saved.size(), "byte"), " instead of ",
         kSavedSize, "; it was cut short or added to");
  return {state.seed, state.offset, state.capture};
}

std::array<std::byte, RandomState::kSavedSize> RandomState::Save() const {
  return std::bit_cast<std::array<std::byte, kSavedSize>>(
      Saved{kMagic, kVersion, capture, seed, offset});
}

}  // namespace polydev::core
