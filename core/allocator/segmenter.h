// Serves blocks from segments, which are whole allocations of the driver.
//
// Memory is wasted when a block pins a segment that is much larger, and when empty segments have
// the wrong sizes. So a block takes no segment of more than twice its size, and empty segments go
// back to the driver before a new one would raise the peak. Both cost driver calls, and in a cyclic
// job they would do so for ever. Hence a budget, which allocations earn: as it runs low blocks may
// pin all but the largest segments, and once it is spent the peak rises instead, until the cycle
// fits.
#ifndef POLYDEV_CORE_ALLOCATOR_SEGMENTER_H_
#define POLYDEV_CORE_ALLOCATOR_SEGMENTER_H_

#include <cstdint>
#include <span>
#include "core/allocator/arena.h"

namespace polydev::core {

// Its calls take the arena's lock themselves, unless they say otherwise.
class Segmenter {
 public:
  explicit Segmenter(Arena& arena) : arena_(arena) {}

  // The largest segment that any block may pin, for Heap::Take. It needs the arena's lock.
  uint64_t LargestToPin(const Heap& heap) const {
    if (heap.keeps_memory) return UINT64_MAX;
    const bool thrifty =
        arena_.ledger.allocations + kBudget / 2 * kAllocationsPerReturn < paid_until_;
    return thrifty && high_water_ / 4 > kNeverLarge ? high_water_ / 4 : kNeverLarge;
  }

  // Returns a claimed block of `cache` that is a whole new segment. Unless `exactly` is set, it
  // rounds the size up and may first return empty segments. It needs the driver lock.
  Block& Supply(Cache& cache, uint64_t size, bool exactly);

  // Returns all of a heap's empty segments whose work has ended. It needs the driver lock.
  void Release(Heap& heap);

  // Returns claimed blocks that are whole segments. One for which that fails is free again.
  void Return(std::span<Block* const> segments);

  // The present reserved bytes count as the peak from now on. It needs the arena's lock.
  void ForgetPeak() { high_water_ = arena_.ledger.reserved; }

 private:
  static constexpr uint64_t kNeverLarge = uint64_t{64} << 20;
  // A segment that is returned and asked for again makes 16 calls for each 1,000 allocations.
  static constexpr uint64_t kAllocationsPerReturn = 125;
  static constexpr uint64_t kBudget = 256;

  void ReturnBeforePeak(uint64_t size);

  uint64_t DriverAllocate(uint64_t size) const;
  void DriverFree(uint64_t address, uint64_t size) const;

  Arena& arena_;
  uint64_t high_water_ = 0;  // Of the reserved bytes, since the cache was last emptied.
  uint64_t paid_until_ = 0;  // The count of allocations at which the budget is whole again.
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_SEGMENTER_H_
