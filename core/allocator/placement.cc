#include "core/allocator/placement.h"

#include <algorithm>
#include <tuple>
#include <unordered_set>
#include <utility>

namespace polydev::core {
namespace {

bool IsHole(const Block& block) { return block.state == Block::State::kHole; }

// Whether `block` is a hole or a free block that `cache` may take at once.
bool IsVacantFor(const Block* block, const Cache& cache) {
  return block != nullptr && block->index != nullptr &&
         (block->cache == &cache || block->cache == &cache.heap().settled());
}

// How many neighbours a quick search takes into a run, on each side.
constexpr uint32_t kReach = 32;

// Neighbouring vacant blocks, with a running sum of the bytes in holes.
class Run {
 public:
  // Takes `seed` and, on each side, up to `reach` neighbours that are vacant for `cache`.
  void Assign(Block& seed, const Cache& cache, uint32_t reach) {
    Block* block = &seed;
    uint64_t count = uint64_t{reach} + 1;
    for (; reach != 0 && IsVacantFor(block->below, cache); --reach, ++count) block = block->below;
    blocks_.clear();
    holes_below_.assign(1, 0);
    for (; count != 0 && IsVacantFor(block, cache); --count, block = block->above) {
      blocks_.push_back(block);
      holes_below_.push_back(holes_below_.back() + (IsHole(*block) ? block->size : 0));
    }
  }

  const std::vector<Block*>& blocks() const { return blocks_; }
  Interval addresses() const { return {blocks_.front()->address, blocks_.back()->end()}; }

  // Returns nothing if the addresses do not lie in the run.
  std::optional<Placement> Place(uint64_t begin, uint64_t size, uint64_t page_size) const {
    const Interval all = addresses();
    if (begin < all.begin || begin > all.end || size > all.end - begin) return std::nullopt;
    const size_t first = Containing(begin);
    if (IsHole(*blocks_[first])) begin = RoundDown(begin, page_size);
    uint64_t end = begin + size;
    const size_t last = Containing(end - 1);
    if (IsHole(*blocks_[last])) end = RoundUp(end, page_size);
    return Placement{
        blocks_[first], {begin, end}, HolesBelow(end, last) - HolesBelow(begin, first)};
  }

 private:
  size_t Containing(uint64_t address) const {
    return static_cast<size_t>(std::ranges::upper_bound(blocks_, address, {}, &Block::address) -
                               blocks_.begin() - 1);
  }
  uint64_t HolesBelow(uint64_t address, size_t block) const {
    return holes_below_[block] + (IsHole(*blocks_[block]) ? address - blocks_[block]->address : 0);
  }

  std::vector<Block*> blocks_;
  std::vector<uint64_t> holes_below_;
};

// The whole pages that a cache's unfinished frees touch, sorted and disjoint. Returns nothing if
// the cache no longer knows.
std::optional<std::vector<Interval>> BusyPages(const Cache& cache, uint64_t page_size) {
  std::vector<Interval> frees;
  if (!cache.ListBusy(frees)) return std::nullopt;
  std::ranges::sort(frees, {}, &Interval::begin);
  std::vector<Interval> pages;
  for (const Interval& free : frees) {
    const Interval whole = {RoundDown(free.begin, page_size), RoundUp(free.end, page_size)};
    if (pages.empty() || whole.begin > pages.back().end) pages.push_back(whole);
    pages.back().end = std::max(pages.back().end, whole.end);
  }
  return pages;
}

}  // namespace

std::optional<Placement> FindPlacement(Heap& heap, Cache& cache, const PlacementRequest& request) {
  std::optional<Placement> best;
  uint64_t best_run = 0;
  Run run;
  std::unordered_set<const Block*> seen;
  const auto consider = [&](Block& seed) {
    if (seed.size < request.size && !IsVacantFor(seed.below, cache) &&
        !IsVacantFor(seed.above, cache))
      return;
    if (seen.contains(&seed) ||
        !Heap::MayPin(*seed.region, request.size, request.largest_segment) ||
        (request.whole_pages && !seed.region->paged))
      return;
    run.Assign(seed, cache, Bound(request.search, kReach));
    if (run.blocks().size() > 2) seen.insert(run.blocks().begin(), run.blocks().end());
    const uint64_t run_size = run.addresses().size();
    if (run_size < request.size) return;
    const uint64_t step = request.whole_pages ? request.page_size : 1;
    for (const Block* block : run.blocks()) {
      for (const uint64_t begin :
           {RoundUp(block->address, step), RoundDown(block->end(), step) - request.size}) {
        const auto found = run.Place(begin, request.size, request.page_size);
        if (!found || (best && std::tie(best->missing_bytes, best_run) <=
                                   std::tie(found->missing_bytes, run_size)))
          continue;
        best = found;
        best_run = run_size;
      }
    }
  };
  const auto scan = [&](const FreeIndex& index, uint64_t least_size) {
    constexpr uint32_t kMostPerBin = 16;
    constexpr uint32_t kMostSeeds = 64;
    uint32_t seeds = 0;
    index.Scan(least_size, Bound(request.search, kMostPerBin), [&](Block& seed) {
      consider(seed);
      return ++seeds < Bound(request.search, kMostSeeds) ? Verdict::kPassOver : Verdict::kEnough;
    });
  };
  if (heap.range) {
    scan(heap.holes(), 0);
    // The scan may have stopped short of the holes that are large enough on their own.
    if (Block* hole = heap.holes().Find(request.size, 1, false, [](const Block&) { return true; }))
      consider(*hole);
  }
  // A cache's own blocks have merged, so any other run has a settled block. Small ones are many,
  // and seldom make the difference.
  scan(heap.settled().index(heap.IsSmall(request.size)), request.size / 4);
  return best;
}

std::optional<Placement> PlaceAbove(Heap& heap, const Block& block, uint64_t size,
                                    uint64_t page_size) {
  if (!IsVacantFor(block.above, heap.settled())) return std::nullopt;
  Run run;
  run.Assign(*block.above, heap.settled(), kReach);
  return run.Place(block.end(), size, page_size);
}

std::vector<FreePages> FindFinishedPages(Heap& heap, uint64_t page_size, uint64_t bytes,
                                         Search search) {
  constexpr uint32_t kMostPerBin = 32;
  std::vector<FreePages> found;
  heap.ForEachActiveCache(search, [&](Cache& cache) {
    bool listed = false;
    std::optional<std::vector<Interval>> busy;
    uint64_t total = 0;
    const auto add = [&](Block& block, uint64_t begin, uint64_t end) {
      if (begin >= end) return;
      found.push_back({&block, {begin, end}});
      total += end - begin;
    };
    const auto add_finished = [&](Block& block) {
      uint64_t begin = RoundUp(block.address, page_size);
      const uint64_t end = RoundDown(block.end(), page_size);
      if (!block.region->paged || begin >= end) return;
      if (!cache.Reached(block.epoch)) {
        if (!std::exchange(listed, true)) busy = BusyPages(cache, page_size);
        if (!busy) return;
        for (auto taken = std::ranges::upper_bound(*busy, begin, {}, &Interval::end);
             taken != busy->end() && taken->begin < end; ++taken) {
          add(block, begin, taken->begin);
          begin = taken->end;
        }
      }
      add(block, begin, end);
    };
    cache.index(false).Scan(page_size, Bound(search, kMostPerBin), [&](Block& block) {
      const uint64_t before = total;
      add_finished(block);
      if (total >= bytes) return Verdict::kEnough;
      return total != before ? Verdict::kUsed : Verdict::kPassOver;
    });
  });
  // Within a block from the top down, which leaves its node valid while its pages are claimed.
  std::ranges::sort(found, {}, [](const FreePages& pages) {
    return std::pair(pages.block->size, ~pages.addresses.begin);
  });
  return found;
}

std::vector<Block*> ClaimFinishedPages(Heap& heap, uint64_t page_size, uint64_t bytes,
                                       Search search) {
  const std::vector<FreePages> found =
      bytes != 0 ? FindFinishedPages(heap, page_size, bytes, search) : std::vector<FreePages>();
  std::vector<Block*> claimed;
  claimed.reserve(found.size());
  for (const auto& [block, addresses] : found) {
    if (bytes == 0) break;
    const uint64_t taken = std::min(addresses.size(), bytes);
    claimed.push_back(&heap.Claim(*block, {addresses.end - taken, addresses.end}, *block->cache));
    claimed.back()->epoch = 0;
    bytes -= taken;
  }
  return claimed;
}

}  // namespace polydev::core
