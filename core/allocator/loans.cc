#include "core/allocator/loans.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <vector>

namespace polydev::core {

uint64_t LoanFor(uint64_t size) {
  constexpr uint64_t kLargestStep = uint64_t{2} << 20;
  return RoundUp(size, std::min(std::bit_floor(2 * size), kLargestStep));
}

std::optional<Placement> FindExtension(Heap& main, Cache& cache, uint64_t size,
                                       uint64_t page_size) {
  constexpr uint32_t kMostPerBin = 4;
  std::optional<Placement> best;
  const auto cost = [](const Placement& place) {
    return std::tuple(place.missing_bytes, place.addresses.size());
  };
  const auto consider = [&](const Block& block) {
    if (block.size < size) {
      const auto place = PlaceAbove(main, block, size - block.size, page_size);
      if (place && (!best || cost(*place) < cost(*best))) best = place;
    }
    return Verdict::kPassOver;
  };
  Cache& settled = cache.heap().settled();
  cache.index(false).Scan(0, kMostPerBin, consider);
  if (&cache != &settled) settled.index(false).Scan(0, kMostPerBin, consider);
  return best;
}

void Lend(Arena& arena, Block& loan, Cache& cache) noexcept {
  Heap& pool = cache.heap();
  pool.borrowed_bytes += loan.size;
  arena.ledger.pooled += loan.size;
  // An extension joins the block below, which may be a settled one.
  const bool joins_settled =
      loan.below != nullptr && loan.below->index == &pool.settled().index(false);
  loan.cache = joins_settled ? &pool.settled() : &cache;
  loan.epoch = 0;
  pool.Give(loan);
}

void Abandon(Arena& arena, Heap& pool) noexcept {
  arena.ledger.pooled -= pool.borrowed_bytes;
  arena.abandoned.insert(arena.pools.extract(pool.pool_id()));
}

void Repay(Heap& pool, Heap& main) {
  pool.ForEachCache([&](Cache& cache) {
    std::vector<Block*> blocks;
    cache.index(false).ForEach(0, [&](Block& block) { blocks.push_back(&block); });
    for (Block* block : blocks) {
      const bool finished = cache.Reached(block->epoch);
      Cache& heir = finished ? main.settled() : main.CacheFor(cache.queue());
      block->index->Remove(*block);
      block->cache = &heir;
      if (finished) {
        block->epoch = 0;
      } else {
        heir.NoteFree(*block);
      }
      main.Give(*block);
    }
  });
}

}  // namespace polydev::core
