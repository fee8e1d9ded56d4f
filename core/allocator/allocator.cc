#include "core/allocator/allocator.h"

#include <algorithm>
#include <array>
#include <optional>
#include "core/allocator/report.h"
#include "core/base/log.h"
#include "core/base/settings.h"
#include "core/stream/capture/capture.h"
#include "core/stream/sink/device_queues.h"

namespace polydev::core {
namespace {

void AddUnfinishedFrees(Heap& heap, Search search, Backlog& backlog) {
  heap.ForEachActiveCache(search, [&](const Cache& cache) {
    if (!cache.Reached(cache.latest_epoch())) backlog.Add(*cache.queue(), cache.latest_epoch());
  });
}

// A capture pauses the device's frees until it ends, so whoever takes part must not wait for that.
bool IsPartOfACapture(const Request& request) {
  return (request.queue != nullptr && request.queue->is_capturing()) ||
         Capture::BegunByThisThread(nullptr);
}

}  // namespace

constinit PerDevice<Allocator::Slot> Allocator::slots_;

Allocator::Allocator(Device& device, MemoryKind kind) : arena_(device, kind) {
  if (arena_.pinned || !GetSettings().record_allocations) return;
  constexpr size_t kMostRecords = 1'000'000;
  Ledger::Records room;
  room.reserve(kMostRecords);
  arena_.ledger.StartRecording(std::move(room), kMostRecords);
}

Heap* Allocator::FindPool(uint64_t id) {
  const auto found = arena_.pools.find(id);
  return found != arena_.pools.end() ? &found->second : nullptr;
}

Heap& Allocator::HeapFor(uint64_t id) {
  if (id == Request::kMain) return arena_.main;
  if (id == Request::kUncached) return arena_.uncached;
  return arena_.pools.try_emplace(id, arena_.store, id).first->second;
}

void Allocator::ReleasePool(uint64_t id) noexcept {
  const std::lock_guard guard(arena_.lock);
  Heap* pool = FindPool(id);
  if (pool == nullptr) return;
  pool->released = true;
  if (pool->blocks_out == 0) Abandon(arena_, *pool);
}

void Allocator::Hold(Block& block, Queue& queue, uint64_t epoch) noexcept {
  if (Inherited()) return;
  const std::lock_guard guard(arena_.lock);
  if (block.state == Block::State::kLive) {
    Release(block);
    block.cache->NoteEpoch(block.epoch);
    block.cache->heap().Activate(*block.cache);
    block.state = Block::State::kHeld;
    arena_.ledger.deferred += block.size;
  }
  AddHolder(queue, epoch);
}

void Allocator::NoteKept(Block& block, bool kept) noexcept {
  if (Inherited() || &block.cache->heap() != &arena_.main) return;
  try {
    const std::lock_guard guard(arena_.lock);
    if (kept) {
      if (keepers_[&block]++ == 0) arena_.ledger.kept += block.size;
    } else if (const auto found = keepers_.find(&block);
               found != keepers_.end() && --found->second == 0) {
      keepers_.erase(found);
      arena_.ledger.kept -= block.size;
    }
  } catch (const std::bad_alloc&) {
    LogCurrentError("counting a graph's memory");
  }
}

void Allocator::ExpectRelease(Queue& queue, uint64_t epoch) noexcept {
  const std::lock_guard guard(arena_.lock);
  ++expected_releases_;
  AddHolder(queue, epoch);
}

void Allocator::EndExpecting() noexcept {
  if (Inherited()) return;
  const std::lock_guard guard(arena_.lock);
  --expected_releases_;
}

void Allocator::AddHolder(Queue& queue, uint64_t epoch) noexcept {
  try {
    holders_.Sweep(Search::kQuick, [](const Holder& holder) { return holder.queue()->finished(); });
    Holder* holder = holders_.Find(&queue);
    if (holder == nullptr) holder = &holders_.Add(queue);
    holder->epoch = std::max(holder->epoch, epoch);
    holders_.Wake(*holder);
  } catch (const std::bad_alloc&) {
    LogCurrentError("putting off a release");  // The queue still frees the block, only later.
  }
}

void Allocator::FreeUncached(Block& block, std::unique_lock<Lock>& lock) noexcept {
  block.state = Block::State::kClaimed;
  lock.unlock();
  WhenFreeingIsAllowed(arena_.device, [this, &block] {
    arena_.device.CleanUp("mem_free", [&](polydev_plugin_device* /*device*/) {
      segmenter_.Return(std::array{&block});
      return polydev_status{POLYDEV_OK};
    });
  });
}

void Allocator::EndEpoch(Cache& cache, std::unique_lock<Lock>& lock) noexcept {
  const Ref<Queue> queue(cache.queue());
  const uint64_t epoch = cache.latest_epoch();
  lock.unlock();
  queue->Poll(epoch);
}

void Allocator::ReclaimAbandonedPools() {
  // Declared before the guard, so that the pools drop their queues without the lock.
  decltype(arena_.abandoned) emptied;
  const std::lock_guard guard(arena_.lock);
  while (!arena_.abandoned.empty()) {
    Repay(arena_.abandoned.begin()->second, arena_.main);
    emptied.insert(arena_.abandoned.extract(arena_.abandoned.begin()));
  }
}

Backlog Allocator::Unfinished() {
  ReclaimAbandonedPools();
  Backlog backlog;
  const std::lock_guard guard(arena_.lock);
  // The sleeping holders count too: another thread may still be dropping what one of them held.
  if (arena_.ledger.deferred != 0 || expected_releases_ != 0)
    holders_.ForEach([&](const Holder& holder) { backlog.Add(*holder.queue(), holder.epoch); });
  arena_.ForEachHeap([&](Heap& heap) { AddUnfinishedFrees(heap, Search::kComplete, backlog); });
  return backlog;
}

void Allocator::CollectHeld(Search search) {
  Backlog backlog;
  if (const std::lock_guard guard(arena_.lock);
      arena_.ledger.deferred != 0 || expected_releases_ != 0) {
    holders_.Rotate(search, [&](const Holder& holder) {
      backlog.Add(*holder.queue(), holder.epoch);
      return !holder.queue()->Reached(holder.epoch);
    });
  }
  backlog.Poll();
  ReclaimAbandonedPools();
}

void Allocator::PollAll() {
  CollectHeld(Search::kComplete);
  Unfinished().Poll();
}

void Allocator::PollQuickly(uint64_t heap) {
  CollectHeld(Search::kQuick);
  Backlog backlog;
  {
    const std::lock_guard guard(arena_.lock);
    AddUnfinishedFrees(arena_.main, Search::kQuick, backlog);
    if (Heap* pool = FindPool(heap)) AddUnfinishedFrees(*pool, Search::kQuick, backlog);
  }
  backlog.Poll();
}

Block& Allocator::AllocateAfterMiss(const Request& request) {
  if (request.bytes > arena_.largest_block) {
    EmptyCache(Deadline(0));
    FailOutOfMemory(*this, request.bytes,
                    "its largest allocation is " + FormatBytes(arena_.largest_block), false);
  }
  const uint64_t size = RoundUp(request.bytes, arena_.alignment);
  PollQuickly(request.heap);
  try {
    const DriverTurn turn(arena_);
    return Attempt(request, size, Effort::kUsual);
  } catch (const Error& error) {
    if (error.status() != POLYDEV_OUT_OF_MEMORY) throw;
    return AllocateWhenShort(request, size, error);
  }
}

Block& Allocator::AllocateWhenShort(const Request& request, uint64_t size, Error refusal) {
  // Each round waits for the work that was queued when it began. Other threads may take the memory
  // meanwhile, and release it again behind new work, so there are several rounds, but not for ever.
  constexpr int kMostRounds = 16;
  const Deadline deadline(GetSettings().timeout_ns);
  // A host function that has run may still hold buffers, which only its queue knows of.
  DeviceQueues::Of(arena_.device).Collect();
  Backlog backlog;
  bool timed_out = false;
  for (int rounds = 0;;) {
    if (backlog.empty() && rounds++ < kMostRounds) backlog = Unfinished();
    backlog.Poll();
    ReclaimAbandonedPools();
    const bool last = backlog.empty() || timed_out || !CouldFit(size, request.heap);
    bool paused = false;
    try {
      const DriverTurn turn(arena_);
      // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): it is read if Attempt throws.
      paused = !arena_.may_free;
      return Attempt(request, size, last ? Effort::kReturnAll : Effort::kReturnSegments);
    } catch (const Error& error) {
      if (error.status() != POLYDEV_OUT_OF_MEMORY) throw;
      refusal = error;
    }
    if (!last) {
      timed_out = !backlog.AwaitProgress(deadline);
      continue;
    }
    const bool hopeless = timed_out || !CouldFit(size, request.heap);
    if (!hopeless && paused && !IsPartOfACapture(request) && HasCachedMemory()) {
      timed_out = !AwaitFreeing(arena_.device, deadline);
    } else if (hopeless || rounds >= kMostRounds || Unfinished().empty()) {
      FailOutOfMemory(*this, request.bytes, refusal.what(), timed_out);
    }
  }
}

bool Allocator::HasCachedMemory() {
  const std::lock_guard guard(arena_.lock);
  return arena_.ledger.reserved > arena_.ledger.allocated;
}

bool Allocator::CouldFit(uint64_t size, uint64_t heap) {
  const std::lock_guard guard(arena_.lock);
  if (expected_releases_ != 0) return size <= arena_.capacity;
  uint64_t kept = 0;
  for (auto& [id, pool] : arena_.pools) {
    if (id != heap && !pool.released) kept += pool.borrowed_bytes;
  }
  return std::max(arena_.ledger.allocated, kept) + size <= arena_.capacity;
}

Block& Allocator::Attempt(const Request& request, uint64_t size, Effort effort) {
  arena_.device.RequireUsable();
  std::unique_lock lock(arena_.lock);
  if (segmenter_.merge_due()) {
    lock.unlock();
    segmenter_.MergeIdle();
    lock.lock();
  }
  const auto find_cache = [&] { return &HeapFor(request.heap).CacheFor(request.queue); };
  const auto take = [&](Cache& cache) {
    return TakeCached(cache, size, Pinning::kSparing, SearchFor(effort));
  };
  Cache* cache = find_cache();
  segmenter_.NoteMiss(cache->heap());
  Block* block = request.heap != Request::kUncached ? take(*cache) : nullptr;
  if (cache->heap().is_pool()) {
    // Another thread may take the block that a loan was to lengthen. A whole loan always serves.
    for (Growth growth = Growth::kInPlaceIfPossible; block == nullptr; growth = Growth::kAnywhere) {
      Block& loan = Borrow(*cache, size, growth, effort, lock);
      try {
        cache = find_cache();
      } catch (const std::bad_alloc&) {
        arena_.main.Give(loan);
        throw;
      }
      Lend(arena_, loan, *cache);
      block = take(*cache);
    }
  } else if (block == nullptr) {
    lock.unlock();
    block = &Supply(*cache, size, effort);
    lock.lock();
  }
  cache->heap().Trim(*block, size);
  return HandOut(*block, *cache, request);
}

Block* Allocator::TakeCached(Cache& cache, uint64_t size, Pinning pinning, Search search) {
  Heap& heap = cache.heap();
  heap.Settle(&cache, search);
  heap.DropFinishedCaches(&cache, search);
  heap.AdoptSettled(cache);
  const bool any_segment = pinning == Pinning::kAnySegment;
  const uint64_t largest_segment = any_segment ? UINT64_MAX : segmenter_.LargestToPin(heap);
  const uint32_t effort = Bound(search, kEffortAfterMiss);
  Block* block = heap.Take(cache, size, largest_segment, effort);
  if (block == nullptr && any_segment && heap.IsSmall(size))
    block = heap.TakeOfKind(cache, size, false, UINT64_MAX, effort);
  if (block != nullptr) {
    block->state = Block::State::kClaimed;
  } else if (!heap.range) {
    const auto place = FindPlacement(
        heap, cache,
        {.size = size, .page_size = 1, .largest_segment = largest_segment, .search = search});
    if (place) block = &heap.Claim(*place->first, place->addresses, cache);
  }
  return block;
}

Block& Allocator::Borrow(Cache& cache, uint64_t size, Growth growth, Effort effort,
                         std::unique_lock<Lock>& lock) {
  Heap& main = arena_.main;
  const Search search = SearchFor(effort);
  const uint64_t wanted =
      effort == Effort::kUsual ? std::min(LoanFor(size), arena_.largest_block) : size;
  main.Settle(nullptr, search);
  std::optional<Placement> extension = growth == Growth::kInPlaceIfPossible
                                           ? FindExtension(main, cache, wanted, pager_.page_size())
                                           : std::nullopt;
  // Memory that is cached already is better than new pages, even if the pool is then in pieces.
  if (!extension || extension->missing_bytes != 0) {
    if (Block* block = TakeCached(main.settled(), wanted, Pinning::kSparing, search)) return *block;
    // TakeCached may have merged the blocks that the first result names.
    if (extension) extension = FindExtension(main, cache, wanted, pager_.page_size());
  }
  Block* claimed =
      extension ? &main.Claim(*extension->first, extension->addresses, main.settled()) : nullptr;
  // The claim takes in whole new pages, of which the pool needs only a part.
  const uint64_t lacking = claimed != nullptr ? wanted - claimed->below->size : 0;
  lock.unlock();
  try {
    if (claimed != nullptr) {
      pager_.Fill(*claimed, search);
      lock.lock();
      main.Trim(*claimed, lacking);
      return *claimed;
    }
  } catch (const Error& error) {
    if (error.status() != POLYDEV_OUT_OF_MEMORY || effort == Effort::kUsual) throw;
  }
  Block& block = Supply(main.settled(), wanted, effort);
  lock.lock();
  main.Trim(block, wanted);
  return block;
}

Block& Allocator::Supply(Cache& cache, uint64_t size, Effort effort) {
  const bool cached = &cache.heap() == &arena_.main;
  if (effort != Effort::kUsual) ReturnEmptySegments();
  if (cached) pager_.Prepare();
  const bool paged = cached && arena_.main.range;
  try {
    if (Block* block = paged ? pager_.Supply(cache, size, SearchFor(effort)) : nullptr)
      return *block;
    if (!cached) return segmenter_.Supply(cache, size, Segmenter::Fit::kExact);
    return segmenter_.Supply(
        cache, size, effort == Effort::kUsual ? Segmenter::Fit::kRoomy : Segmenter::Fit::kRounded);
  } catch (const Error& error) {
    // While a wait will help, a heap with pages keeps them: it is about to move them.
    const bool keep_pages = effort == Effort::kReturnSegments && paged;
    if (error.status() != POLYDEV_OUT_OF_MEMORY || effort == Effort::kUsual || keep_pages) throw;
  }
  if (cached) {
    const std::lock_guard guard(arena_.lock);
    if (Block* block = TakeCached(cache, size, Pinning::kAnySegment, Search::kComplete))
      return *block;
  }
  ReturnEverything();
  return segmenter_.Supply(cache, size, Segmenter::Fit::kExact);
}

void Allocator::ReturnEmptySegments() {
  if (!arena_.may_free) return;
  segmenter_.Release(arena_.main);
  segmenter_.Release(arena_.uncached);
}

void Allocator::ReturnEverything() {
  if (!arena_.may_free) return;
  {
    const std::lock_guard guard(arena_.lock);
    arena_.main.Settle(nullptr, Search::kComplete);
  }
  ReturnEmptySegments();
  pager_.Release();
}

bool Allocator::EmptyCache(const Deadline& deadline) {
  arena_.device.RequireCallable();
  DeviceQueues::Of(arena_.device).Collect();
  Backlog backlog;
  for (int round = 0; round < 2; ++round) {  // The second is for what graphs release in the first.
    backlog = Unfinished();
    while (!backlog.empty() && backlog.AwaitProgress(deadline)) {
    }
  }
  ReclaimAbandonedPools();
  const DriverTurn turn(arena_);
  if (!arena_.may_free) return false;
  ReturnEverything();
  pager_.Unreserve();
  const std::lock_guard guard(arena_.lock);
  segmenter_.StartAfresh();
  bool unused = true;
  arena_.ForEachHeap([&](Heap& heap) {
    heap.DropFinishedCaches(nullptr, Search::kComplete);
    unused &= heap.regions().empty();
  });
  if (unused) arena_.store.Clear();
  return backlog.empty();
}

uint64_t Allocator::Compact() {
  arena_.device.RequireUsable();
  PollAll();
  const DriverTurn turn(arena_);
  return arena_.may_free ? pager_.Compact() : 0;
}

void Allocator::Share(Device& peer) {
  const std::lock_guard guard(arena_.driver_lock);
  pager_.Share(peer);
}

}  // namespace polydev::core
