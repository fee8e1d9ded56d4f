#include "core/allocator/heap.h"

#include <vector>
#include "core/allocator/page_range.h"

namespace polydev::core {

Heap::Heap(BlockStore& store) : store_(store) {}
Heap::~Heap() = default;

Cache* Heap::FindOtherCache(const Queue* queue) {
  if (queue == nullptr) return last_used_ = &settled_;
  const auto found = caches_.find(queue);
  return found != caches_.end() ? last_used_ = found->second.get() : nullptr;
}

Cache& Heap::CacheFor(Queue* queue) {
  if (Cache* cache = FindCache(queue)) return *cache;
  return *caches_.emplace(queue, std::make_unique<Cache>(*this, queue)).first->second;
}

void Heap::GiveHole(Block& block) noexcept {
  block.state = Block::State::kHole;
  block.cache = &settled_;
  block.epoch = 0;
  Merge(block, holes_);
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

void Heap::MoveFinished(Cache& from, Cache& to) {
  std::vector<Block*> finished;
  from.ForEachFree(0, [&](Block& block) {
    if (from.Reached(block.epoch)) finished.push_back(&block);
  });
  for (Block* block : finished) {
    block->index->Remove(*block);
    block->cache = &to;
    block->epoch = 0;
    Give(*block);
  }
}

void Heap::Settle(const Cache* kept) {
  for (const auto& [queue, cache] : caches_) {
    if (cache.get() != kept) MoveFinished(*cache, settled_);
  }
}

void Heap::AdoptSettled(Cache& cache) {
  if (caches_.size() == 1 && &cache != &settled_ && settled_.blocks_out == 0)
    MoveFinished(settled_, cache);
}

void Heap::DropFinishedCaches() {
  last_used_ = &settled_;
  std::erase_if(caches_, [](const auto& entry) {
    const Cache& cache = *entry.second;
    return cache.queue()->finished() && cache.empty() && cache.blocks_out == 0;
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

bool Heap::Abandoned() {
  uint64_t count = 0;
  ForEachCache([&](const Cache& cache) { count += cache.blocks_out; });
  return released && count == 0;
}

}  // namespace polydev::core
