#include "core/allocator/allocator.h"

#include <array>
#include <optional>
#include "core/allocator/report.h"
#include "core/base/log.h"
#include "core/base/settings.h"
#include "core/stream/device_queues.h"

namespace polydev::core {

constinit PerDevice<Allocator::Slot> Allocator::slots_;

Allocator::Allocator(Device& device, bool pinned) : arena_(device, pinned) {
  if (pinned || !GetSettings().record_allocations) return;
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
  Heap& pool = arena_.pools.try_emplace(id, arena_.store).first->second;
  pool.keeps_memory = true;
  return pool;
}

void Allocator::ReleasePool(uint64_t id) noexcept {
  const std::lock_guard guard(arena_.lock);
  if (Heap* pool = FindPool(id)) pool->released = true;
}

void Allocator::Hold(Block& block, Queue& queue, uint64_t epoch) noexcept {
  if (generation_ != Generation()) return;
  const std::lock_guard guard(arena_.lock);
  if (block.state == Block::State::kLive) {
    Release(block);
    block.cache->NoteEpoch(block.epoch);
    block.state = Block::State::kHeld;
    arena_.ledger.deferred += block.size;
  }
  AddHolder(queue, epoch);
}

void Allocator::NoteKept(Block& block, bool kept) noexcept {
  if (generation_ != Generation() || &block.cache->heap() != &arena_.main) return;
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
  if (generation_ != Generation()) return;
  const std::lock_guard guard(arena_.lock);
  --expected_releases_;
}

void Allocator::AddHolder(Queue& queue, uint64_t epoch) noexcept {
  try {
    holders_.ForgetFinishedQueues();
    holders_.Add(queue, epoch);

  } catch (const std::bad_alloc&) {
    LogCurrentError("putting off a release");  // The queue still frees it, only later.
  }
}

void Allocator::FreeSettled(Block& block, std::unique_lock<Lock>& lock) noexcept {
  if (&block.cache->heap() != &arena_.uncached) {
    block.cache->heap().Give(block);
    return;
  }
  block.state = Block::State::kClaimed;
  lock.unlock();
  if (Exiting() || arena_.device.backend().LeftBehindByFork()) return;
  WhenFreeingIsAllowed(arena_.device, [this, &block] {
    try {
      segmenter_.Return(std::array{&block});
    } catch (...) {
      LogCurrentError("cleaning up");
    }
  });
}

void Allocator::EndEpoch(Cache& cache, std::unique_lock<Lock>& lock) noexcept {
  const Ref<Queue> queue(cache.queue());
  const uint64_t epoch = cache.latest_epoch();
  lock.unlock();
  queue->Poll(epoch);
}

Backlog Allocator::Unfinished(bool homes) {
  Backlog backlog;
  const std::lock_guard guard(arena_.lock);
  if (arena_.ledger.deferred != 0 || expected_releases_ != 0) backlog.Add(holders_);
  if (!homes) return backlog;
  arena_.ForEachHeap([&](Heap& heap) {
    heap.ForEachCache([&](const Cache& cache) {
      if (!cache.Reached(cache.latest_epoch())) backlog.Add(*cache.queue(), cache.latest_epoch());
    });
  });
  return backlog;
}

void Allocator::Poll(bool homes) { Unfinished(homes).Poll(); }

Block& Allocator::AllocateAfterMiss(const Request& request) {
  if (request.bytes > arena_.largest_block) {
    EmptyCache(Deadline(0));
    FailOutOfMemory(*this, request.bytes,
                    "its largest allocation is " + FormatBytes(arena_.largest_block), false);
  }
  const uint64_t size = RoundUp(request.bytes, arena_.alignment);
  Poll(true);
  try {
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
    if (backlog.empty() && rounds++ < kMostRounds) backlog = Unfinished(true);
    backlog.Poll();
    const bool last = backlog.empty() || timed_out || !CouldFit(size, request.heap);
    try {
      return Attempt(request, size, last ? Effort::kReturnAll : Effort::kReturnSegments);
    } catch (const Error& error) {
      if (error.status() != POLYDEV_OUT_OF_MEMORY) throw;
      refusal = error;
    }
    if (!last) {
      timed_out = !backlog.AwaitProgress(deadline);
    } else if (timed_out || rounds >= kMostRounds || !CouldFit(size, request.heap) ||
               Unfinished(true).empty()) {
      FailOutOfMemory(*this, request.bytes, refusal.what(), timed_out);
    }
  }
}

bool Allocator::CouldFit(uint64_t size, uint64_t heap) {
  const std::lock_guard guard(arena_.lock);
  if (expected_releases_ != 0) return size <= arena_.capacity;
  uint64_t kept = 0;
  for (auto& [id, pool] : arena_.pools) {
    if (id != heap && !pool.released) kept += pool.page_bytes + pool.segment_bytes;
  }
  return std::max(arena_.ledger.allocated, kept) + size <= arena_.capacity;
}

Block& Allocator::Attempt(const Request& request, uint64_t size, Effort effort) {
  const DriverTurn turn(arena_);
  arena_.device.RequireUsable();
  std::unique_lock lock(arena_.lock);
  Heap& heap = HeapFor(request.heap);
  Cache& cache = heap.CacheFor(request.queue);
  Block* block = &heap != &arena_.uncached ? TakeCached(cache, size, false) : nullptr;
  if (block == nullptr) {
    lock.unlock();
    block = &Supply(cache, size, effort);
    lock.lock();
  }
  heap.Trim(*block, size);
  return HandOut(*block, cache, request);
}

Block* Allocator::TakeCached(Cache& cache, uint64_t size, bool any_segment) {
  Heap& heap = cache.heap();
  heap.Settle(&cache);
  heap.DropFinishedCaches();
  heap.AdoptSettled(cache);
  const uint64_t largest_segment = any_segment ? UINT64_MAX : segmenter_.LargestToPin(heap);
  Block* block = heap.Take(cache, size, largest_segment, UINT32_MAX);
  if (block == nullptr && any_segment && heap.IsSmall(size))
    block = heap.TakeOfKind(cache, size, false, UINT64_MAX, UINT32_MAX);
  if (block != nullptr) {
    block->state = Block::State::kClaimed;
  } else if (!heap.range) {
    const auto place = FindPlacement(
        heap, cache, {.size = size, .page_size = 1, .largest_segment = largest_segment});
    if (place) block = &heap.Claim(*place->first, place->addresses, cache);
  }
  return block;
}

Block& Allocator::Supply(Cache& cache, uint64_t size, Effort effort) {
  Heap& heap = cache.heap();
  ReturnToDriver(effort != Effort::kUsual, false);
  pager_.Prepare(heap);
  try {
    if (Block* block = heap.range ? pager_.Supply(cache, size) : nullptr) return *block;
    return segmenter_.Supply(cache, size, &heap == &arena_.uncached);
  } catch (const Error& error) {
    // While a wait will help, a heap with pages keeps them: it is about to move them.
    const bool keep_pages = effort == Effort::kReturnSegments && heap.range;
    if (error.status() != POLYDEV_OUT_OF_MEMORY || effort == Effort::kUsual || keep_pages) throw;
  }
  if (&heap != &arena_.uncached) {
    const std::lock_guard guard(arena_.lock);
    if (Block* block = TakeCached(cache, size, true)) return *block;
  }
  ReturnToDriver(true, true);
  return segmenter_.Supply(cache, size, true);
}

void Allocator::ReturnToDriver(bool main_segments, bool main_pages) {
  if (!arena_.may_free) return;
  std::vector<uint64_t> abandoned;
  {
    const std::lock_guard guard(arena_.lock);
    if (main_pages) arena_.main.Settle(nullptr);
    for (auto& [id, pool] : arena_.pools) {
      if (!pool.Abandoned()) continue;
      pool.Settle(nullptr);
      abandoned.push_back(id);
    }
  }
  if (main_segments) {
    segmenter_.Release(arena_.main);
    segmenter_.Release(arena_.uncached);
  }
  if (main_pages) pager_.Release(arena_.main);
  for (const uint64_t id : abandoned) {
    std::unique_lock lock(arena_.lock);
    Heap& pool = *FindPool(id);
    lock.unlock();
    segmenter_.Release(pool);
    pager_.Release(pool);
    pager_.Unreserve(pool);
    lock.lock();
    if (pool.regions().empty()) arena_.pools.erase(id);
  }
}

bool Allocator::EmptyCache(const Deadline& deadline) {
  arena_.device.RequireCallable();
  DeviceQueues::Of(arena_.device).Collect();
  Backlog backlog;
  for (int round = 0; round < 2; ++round) {  // The second is for what graphs release in the first.
    backlog = Unfinished(true);
    while (!backlog.empty() && backlog.AwaitProgress(deadline)) {
    }
  }
  const DriverTurn turn(arena_);
  if (!arena_.may_free) return false;
  ReturnToDriver(true, true);
  pager_.Unreserve(arena_.main);
  const std::lock_guard guard(arena_.lock);
  segmenter_.ForgetPeak();
  bool unused = true;
  arena_.ForEachHeap([&](Heap& heap) {
    heap.DropFinishedCaches();
    unused &= heap.regions().empty();
  });
  if (unused) arena_.store.Clear();
  return backlog.empty();
}

uint64_t Allocator::Compact() {
  arena_.device.RequireUsable();
  Poll(true);
  const DriverTurn turn(arena_);
  return arena_.may_free ? pager_.Compact() : 0;
}

void Allocator::Share(Device& peer) {
  const std::lock_guard guard(arena_.driver_lock);
  pager_.Share(peer);
}

}  // namespace polydev::core
