#include "core/allocator/arena.h"

#include <algorithm>
#include <bit>
#include "core/allocator/placement.h"
#include "core/base/log.h"
#include "core/base/settings.h"

namespace polydev::core {
namespace {

// Leaves room to round up, and to add an address.
constexpr uint64_t kBeyondAnyDevice = uint64_t{1} << 60;

uint64_t KnownOr(uint64_t bytes, uint64_t otherwise) {
  return bytes != 0 ? std::min(bytes, otherwise) : otherwise;
}

uint64_t LimitOf(const Device& device) {
  const AllocatorSettings& settings = GetSettings().allocator;
  if (settings.limit_share == 0) return settings.limit_bytes;
  const uint64_t total = device.info().total_memory;
  if (total != 0)
    return std::max<uint64_t>(
        1, static_cast<uint64_t>(static_cast<double>(total) * settings.limit_share));
  Log(POLYDEV_LOG_WARN, device.Label(),
      " does not tell its memory, so POLYDEV_ALLOCATOR's limit, a share, does not apply to it");
  return 0;
}

}  // namespace

Arena::Arena(Device& owner, MemoryKind kind)
    : device(owner),
      pinned(kind == MemoryKind::kPinned),
      alignment(pinned ? kLeastBlock
                       : std::bit_ceil(
                             std::clamp(device.info().alignment, kLeastBlock, kBeyondAnyDevice))),
      largest_block(RoundDown(KnownOr(pinned ? 0 : device.info().max_allocation, kBeyondAnyDevice),
                              alignment)),
      limit(pinned ? 0 : LimitOf(device)),
      // The host commits memory only when it is touched, so more may be reserved than it has.
      capacity(KnownOr(limit, KnownOr(pinned || device.is_host() ? 0 : device.info().total_memory,
                                      kBeyondAnyDevice))) {}

void Arena::RequireRoom(uint64_t bytes) const {
  if (ledger.reserved + bytes <= capacity) return;
  Fail(POLYDEV_OUT_OF_MEMORY, "that would pass ",
       capacity == limit ? "the limit" : "the device's memory");
}

}  // namespace polydev::core
