// A set of blocks that are reused among themselves: which are free for which stream, and how they
// split and merge.
//
// An allocator has a main heap, a heap for uncached buffers, and one for each private pool. The
// first two own regions. A pool owns only blocks, which lie in the main heap's regions (see
// loans.h). A heap has a cache for each stream that has used it, and one for settled blocks, whose
// work is known to have ended. Free neighbours merge only within one cache.
//
// A heap calls no driver, and all its methods need the arena's lock.
#ifndef POLYDEV_CORE_ALLOCATOR_HEAP_H_
#define POLYDEV_CORE_ALLOCATOR_HEAP_H_

#include <cstdint>
#include <list>
#include <memory>
#include "core/allocator/block.h"
#include "core/allocator/cache.h"
#include "core/allocator/free_index.h"
#include "core/allocator/roster.h"
#include "core/allocator/search.h"

namespace polydev::core {

class PageRange;

// Segments are of two kinds, so that a small block never pins a large segment.
inline constexpr uint64_t kLargestSmallBlock = uint64_t{1} << 20;

class Heap {
 public:
  // `pool_id` is 0 unless the heap is a private pool's.
  explicit Heap(BlockStore& store, uint64_t pool_id = 0);
  ~Heap();

  uint64_t pool_id() const { return pool_id_; }
  bool is_pool() const { return pool_id_ != 0; }

  // A null queue stands for the settled cache. If the queue has no cache, FindCache returns null
  // and CacheFor makes one.
  Cache* FindCache(const Queue* queue) {
    return last_used_->queue() == queue ? last_used_ : FindOtherCache(queue);
  }
  Cache& CacheFor(Queue* queue);
  Cache& settled() { return settled_; }

  // Visits every cache, the settled one included.
  template <class Visit>
  void ForEachCache(const Visit& visit) {
    visit(settled_);
    caches_.ForEach(visit);
  }
  // Leaves out the caches that are known to be empty and finished, and in a quick search all but
  // the few that Settle will look at next.
  template <class Visit>
  void ForEachActiveCache(Search search, const Visit& visit) {
    visit(settled_);
    caches_.ForEachAwake(search, visit);
  }
  // Call it when `cache` gets a free block, or a release to wait for.
  void Activate(Cache& cache) noexcept {
    if (!cache.awake) [[unlikely]]
      caches_.Wake(cache);
  }

  bool IsSmall(uint64_t size) const { return size <= kLargestSmallBlock && !range; }

  // Takes `size` bytes from the best fit that is free for `cache`, or returns null. A segment above
  // `largest_segment` must be of at most twice that size. See FreeIndex::Find for `effort`.
  [[gnu::always_inline]] Block* Take(Cache& cache, uint64_t size, uint64_t largest_segment,
                                     uint32_t effort) {
    return TakeOfKind(cache, size, IsSmall(size), largest_segment, effort);
  }
  [[gnu::always_inline]] Block* TakeOfKind(Cache& cache, uint64_t size, bool small,
                                           uint64_t largest_segment, uint32_t effort) {
    const auto accept = [&](const Block& block) {
      return MayPin(*block.region, size, largest_segment);
    };
    // Where a block decides the fate of whole pages, the choice keeps to the low end of the range.
    const bool lowest = range && size > kLargestSmallBlock;
    Block* block = cache.index(small).Find(size, effort, lowest, accept);
    if (!settled_.index(small).empty() && &cache != &settled_) {
      Block* other = settled_.index(small).Find(size, effort, lowest, accept);
      if (block == nullptr || (other != nullptr && other->size < block->size)) block = other;
    }
    if (block == nullptr) return nullptr;
    store_.Prepare();
    FreeIndex& index = *block->index;
    index.Remove(*block);
    if (block->size > size) index.Insert(Split(*block, size));
    return block;
  }

  static bool MayPin(const Region& region, uint64_t size, uint64_t largest_segment) {
    return region.paged || region.size <= largest_segment || region.size / 2 <= size;
  }

  // Makes a block free in its cache, as of its epoch.
  [[gnu::always_inline]] void Give(Block& block) noexcept {
    block.state = Block::State::kFree;
    Activate(*block.cache);
    Merge(block, block.cache->index(block.region->small));
  }
  void GiveHole(Block& block) noexcept;
  FreeIndex& holes() { return *holes_; }  // Not of a pool.

  // Cuts a block that is in no index after `size` bytes, and returns the upper part.
  [[gnu::always_inline]] Block& Split(Block& block, uint64_t size) {
    Block& upper = store_.New();
    upper.address = block.address + size;
    upper.size = block.size - size;
    upper.below = &block;
    upper.above = block.above;
    upper.index = nullptr;
    upper.epoch = block.epoch;
    upper.region = block.region;
    upper.cache = block.cache;
    upper.state = block.state;
    if (block.above != nullptr) block.above->below = &upper;
    block.above = &upper;
    block.size = size;
    return upper;
  }

  // Sets `part` aside as one block of `cache`. The part lies in free blocks and holes, from
  // `first` or above. The epochs of other caches' blocks must have been reached.
  Block& Claim(Block& first, Interval part, Cache& cache);

  // Gives back what a claimed block has beyond `size`.
  void Trim(Block& block, uint64_t size);

  // Settles the blocks whose work has ended, so that every stream may have them, except for those
  // of `kept`, which are as good to their own stream where they are.
  void Settle(const Cache* kept, Search search);
  // If `cache` is the only stream's, hands it the settled blocks, so that all free blocks merge.
  void AdoptSettled(Cache& cache);
  // Forgets the empty caches of released streams, but for `kept`. No thread may be using one.
  void DropFinishedCaches(const Cache* kept, Search search);

  // Adds a region as one claimed block of `cache`. If it throws, nothing has changed.
  Block& AddRegion(const Region& region, Cache& cache);
  void RemoveRegion(Block& whole) noexcept;
  std::list<Region>& regions() { return regions_; }

  std::unique_ptr<PageRange> range;  // The main heap's addresses for pages, if it has any.
  uint64_t blocks_out = 0;           // The sum over its caches.
  uint64_t borrowed_bytes = 0;       // What a pool has from the main heap.
  bool released = false;             // Whether a pool's handle is gone.

 private:
  [[gnu::always_inline]] void Merge(Block& block, FreeIndex& index) noexcept {
    Block* merged = &block;
    if (Block* above = block.above; above != nullptr && above->index == &index) {
      index.Remove(*above);
      AbsorbAbove(block);
    }
    if (Block* below = block.below; below != nullptr && below->index == &index) {
      index.Remove(*below);
      AbsorbAbove(*below);
      merged = below;
    }
    index.Insert(*merged);
  }

  [[gnu::always_inline]] void AbsorbAbove(Block& block) noexcept {
    Block& above = *block.above;
    block.size += above.size;
    block.epoch = above.epoch > block.epoch ? above.epoch : block.epoch;
    block.above = above.above;
    if (above.above != nullptr) above.above->below = &block;
    store_.Delete(above);
  }

  Cache* FindOtherCache(const Queue* queue);
  // Returns how many blocks were moved, and how many were passed over as unfinished.
  struct Moved {
    uint64_t finished;
    uint64_t unfinished;
  };
  Moved MoveFinished(Cache& from, Cache& to, Search search);

  BlockStore& store_;
  const uint64_t pool_id_;
  Cache* last_used_ = &settled_;
  Roster<Cache> caches_;
  Throttle adopting_;
  std::list<Region> regions_;
  Cache settled_{*this, nullptr};
  const std::unique_ptr<FreeIndex> holes_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_HEAP_H_
