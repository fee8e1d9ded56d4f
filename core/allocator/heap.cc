#include "core/allocator/heap.h"

#include <vector>
#include "core/allocator/page_range.h"

namespace polydev::core {

Heap::Heap(BlockStore& store, uint64_t pool_id)
    : store_(store),
      pool_id_(pool_id),
      holes_(is_pool() ? nullptr : std::make_unique<FreeIndex>()) {}
Heap::~Heap() = default;

Cache* Heap::FindOtherCache(const Queue* queue) {
  if (queue == nullptr) return last_used_ = &settled_;
  Cache* found = caches_.Find(queue);
  return found != nullptr ? last_used_ = found : nullptr;
}

Cache& Heap::CacheFor(Queue* queue) {
  if (Cache* cache = FindCache(queue)) return *cache;
  return caches_.Add(*this, queue);
}

void Heap::GiveHole(Block& block) noexcept {
  block.state = Block::State::kHole;
  block.cache = &settled_;
  block.epoch = 0;
  Merge(block, *holes_);
}

Block& Heap::Claim(Block& first, Interval part, Cache& cache) {
  // Cutting comes first, since it may throw, and leaves every block as free as it was.
  const auto cut = [&](Block* block, uint64_t address) {
    while (block != nullptr && block->end() <= address) block = block->above;
    if (block == nullptr || block->address == address) return block;
    store_.Prepare();
    FreeIndex& index = *block->index;
    index.Remove(*block);
    Block& upper = Split(*block, address - block->address);
    index.Insert(*block);
    index.Insert(upper);
    return &upper;
  };
  Block& claimed = *cut(&first, part.begin);
  const Block* after = cut(&claimed, part.end);

  for (Block* block = &claimed; block != after; block = block->above) {
    block->index->Remove(*block);
    if (block->cache != &cache) block->epoch = 0;
  }
  while (claimed.above != after) AbsorbAbove(claimed);
  claimed.state = Block::State::kClaimed;
  claimed.cache = &cache;
  return claimed;
}

void Heap::Trim(Block& block, uint64_t size) {
  if (block.size > size) Give(Split(block, size));
}

Heap::Moved Heap::MoveFinished(Cache& from, Cache& to, Search search) {
  constexpr uint32_t kMostPerBin = 4;
  std::vector<Block*> finished;
  uint64_t unfinished = 0;
  from.ForEachIndex([&](const FreeIndex& index) {
    index.Scan(0, Bound(search, kMostPerBin), [&](Block& block) {
      if (!from.Reached(block.epoch)) {
        ++unfinished;
        return Verdict::kPassOver;
      }
      finished.push_back(&block);
      return Verdict::kUsed;
    });
  });
  for (Block* block : finished) {
    block->index->Remove(*block);
    block->cache = &to;
    block->epoch = 0;
    Give(*block);
  }
  return {finished.size(), unfinished};
}

void Heap::Settle(const Cache* kept, Search search) {
  caches_.Rotate(search, [&](Cache& cache) {
    if (&cache == kept) return true;
    // A bin has its newest blocks first, so unfinished ones hide the rest from a quick search.
    if (search == Search::kComplete || cache.settling.Due()) {
      cache.settling.Charge(MoveFinished(cache, settled_, Search::kComplete).unfinished);
    } else {
      MoveFinished(cache, settled_, Search::kQuick);
    }
    return !cache.empty() || !cache.Reached(cache.latest_epoch());
  });
}

void Heap::AdoptSettled(Cache& cache) {
  // Throttled, since the next Settle may move all these blocks back.
  if (caches_.size() == 1 && &cache != &settled_ && settled_.blocks_out == 0 && adopting_.Due())
    adopting_.Charge(MoveFinished(settled_, cache, Search::kComplete).finished);
}

void Heap::DropFinishedCaches(const Cache* kept, Search search) {
  last_used_ = &settled_;
  caches_.Sweep(search, [kept](const Cache& cache) {
    return &cache != kept && cache.queue()->finished() && cache.empty() && cache.blocks_out == 0;
  });
}

Block& Heap::AddRegion(const Region& region, Cache& cache) {
  store_.Prepare();
  const auto added = regions_.insert(regions_.end(), region);
  Block& block = store_.New();
  added->self = added;
  added->first = &block;
  block = {.address = region.address,
           .size = region.size,
           .region = &*added,
           .cache = &cache,
           .state = Block::State::kClaimed};
  return block;
}

void Heap::RemoveRegion(Block& whole) noexcept {
  regions_.erase(whole.region->self);
  store_.Delete(whole);
}

}  // namespace polydev::core
