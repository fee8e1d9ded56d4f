// Where a block goes that no single free block can hold, and which pages may be moved there. Every
// function here needs the arena's lock.
#ifndef POLYDEV_CORE_ALLOCATOR_PLACEMENT_H_
#define POLYDEV_CORE_ALLOCATOR_PLACEMENT_H_

#include <cstdint>
#include <optional>
#include <vector>
#include "core/allocator/block.h"
#include "core/allocator/heap.h"

namespace polydev::core {

inline uint64_t RoundDown(uint64_t value, uint64_t power_of_two) {
  return value & ~(power_of_two - 1);
}
inline uint64_t RoundUp(uint64_t value, uint64_t power_of_two) {
  return RoundDown(value + power_of_two - 1, power_of_two);
}

struct Placement {
  Block* first;        // For Heap::Claim.
  Interval addresses;  // With all of each page that is missing.
  uint64_t missing_bytes;
};

struct PlacementRequest {
  uint64_t size;
  uint64_t page_size;        // 1 for a heap without pages.
  uint64_t largest_segment;  // As for Heap::Take.
  bool whole_pages;          // Whether the place must start on a page.
  Search search;
};

// Among the runs of neighbouring holes, settled blocks and blocks of `cache`, finds the place where
// the fewest pages are missing.
std::optional<Placement> FindPlacement(Heap& heap, Cache& cache, const PlacementRequest& request);

// The `size` bytes directly above `block`, if all are holes or settled blocks of `heap`.
std::optional<Placement> PlaceAbove(Heap& heap, const Block& block, uint64_t size,
                                    uint64_t page_size);

struct FreePages {
  Block* block;
  Interval addresses;
};

// Returns wholly free pages whose work has ended, those in the smallest blocks first, since they
// are least useful where they are. The search stops once it has found `bytes`.
std::vector<FreePages> FindFinishedPages(Heap& heap, uint64_t page_size, uint64_t bytes,
                                         Search search);

// Claims `bytes` of those pages at most.
std::vector<Block*> ClaimFinishedPages(Heap& heap, uint64_t page_size, uint64_t bytes,
                                       Search search);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_PLACEMENT_H_
