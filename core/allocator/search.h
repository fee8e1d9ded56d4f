// What keeps a miss of the cache cheap, however many blocks, streams and pools there are.
//
// An ordinary miss searches quickly: it looks at a bounded number of candidates, and asks the
// driver for memory if none will do. The bounds are above what ordinary jobs reach. Only when
// memory is short, or the caller asks about the whole cache, does a search look at everything.
#ifndef POLYDEV_CORE_ALLOCATOR_SEARCH_H_
#define POLYDEV_CORE_ALLOCATOR_SEARCH_H_

#include <algorithm>
#include <cstdint>

namespace polydev::core {

enum class Search : uint8_t { kQuick, kComplete };

inline constexpr uint32_t kUnbounded = UINT32_MAX;

// How many candidates a search looks at, given the number for a quick one.
constexpr uint32_t Bound(Search search, uint32_t if_quick) {
  return search == Search::kQuick ? if_quick : kUnbounded;
}

// Spaces out a pass over many blocks, so that its cost for each miss is constant on average.
class Throttle {
 public:
  // Counts a miss, and returns whether the misses so far have paid for the previous pass.
  bool Due() {
    debt_ -= std::min(debt_, kBlocksPerMiss);
    return debt_ == 0;
  }
  void Charge(uint64_t blocks) { debt_ = blocks; }

 private:
  static constexpr uint64_t kBlocksPerMiss = 128;

  uint64_t debt_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_SEARCH_H_
