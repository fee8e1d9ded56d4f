// The stream-ordered caching allocator.
//
// Streams. A freed block goes to the cache of the stream that it was allocated for, with that
// stream's epoch (see queue.h), and that stream may take it again at once. When a stream finds
// nothing, the other caches' blocks whose epochs are reached are settled, and any stream may take
// those. A block that other streams have used is held by their queues before it comes back at all.
//
// Memory. What the caches lack comes from the pager or, without virtual memory, from the segmenter.
// A cached allocation or free takes one lock, calls no driver and allocates no host memory; it goes
// on while another thread is inside the driver.
//
// Fork. A child starts with new allocators. What it has inherited stays valid and is never reused.
#ifndef POLYDEV_CORE_ALLOCATOR_ALLOCATOR_H_
#define POLYDEV_CORE_ALLOCATOR_ALLOCATOR_H_

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include "core/allocator/arena.h"
#include "core/allocator/backlog.h"
#include "core/allocator/pager.h"
#include "core/allocator/segmenter.h"
#include "core/base/lazy.h"
#include "core/base/wait.h"
#include "core/device/device.h"
#include "core/stream/queue.h"

namespace polydev::core {

struct Request {
  // Values of `heap`. Any other is a pool's id.
  static constexpr uint64_t kMain = 0;
  static constexpr uint64_t kUncached = 1;

  uint64_t bytes;   // Not 0.
  Queue* queue;     // The block's home. Without one it gets memory that no work uses.
  uint32_t stream;  // The number to show.
  uint64_t heap = kMain;
};

class Allocator {
 public:
  // That of a device's memory, and that of the host memory which it pins. Neither opens the device.
  static Allocator& Of(Device& device) { return slots_.Get(device).memory.Get(device, kNo); }
  static Allocator& PinnedBy(Device& device) { return slots_.Get(device).pinned.Get(device, kYes); }

  Allocator(Device& device, bool pinned);

  // The device must be open. The block's epoch is that of its earlier owner's work.
  [[gnu::always_inline]] Block& Allocate(const Request& request) {
    // An absurd size wraps around to 0, or finds no block.
    const uint64_t size = RoundUp(request.bytes, arena_.alignment);
    if (size - 1 < arena_.largest_block) [[likely]] {
      const std::lock_guard guard(arena_.lock);
      Heap* heap = request.heap == Request::kMain ? &arena_.main : FindPool(request.heap);
      if (Cache* cache = heap != nullptr ? heap->FindCache(request.queue) : nullptr) [[likely]] {
        if (Block* block = heap->Take(*cache, size, segmenter_.LargestToPin(*heap), kUsualEffort))
            [[likely]]
          return HandOut(*block, *cache, request);
      }
    }
    return AllocateAfterMiss(request);
  }

  // The caller has released a block that `queue` will hold until `epoch`.
  void Hold(Block& block, Queue& queue, uint64_t epoch) noexcept;

  // A graph begins or ceases to keep the block.
  void NoteKept(Block& block, bool kept) noexcept;
  // A graph that was reset lets go of its memory once the queue reaches that epoch. EndExpecting
  // follows each call, when it has.
  void ExpectRelease(Queue& queue, uint64_t epoch) noexcept;
  void EndExpecting() noexcept;

  // Only its home's work may still use the block.
  [[gnu::always_inline]] void Free(Block& block) noexcept {
    if (generation_ != Generation()) [[unlikely]]
      return;
    Cache& cache = *block.cache;
    std::unique_lock lock(arena_.lock);
    if (block.state == Block::State::kLive) [[likely]] {
      Release(block);
    } else {
      arena_.ledger.deferred -= block.size;
    }
    --cache.blocks_out;
    if (cache.queue() == nullptr) [[unlikely]] {
      FreeSettled(block, lock);
      return;
    }
    const bool poll = cache.NoteFree(block);
    cache.heap().Give(block);
    if (poll) [[unlikely]]
      EndEpoch(cache, lock);
  }

  // Returns all that is free to the driver, once its work has ended. Returns false if some had not
  // by the deadline.
  bool EmptyCache(const Deadline& deadline);

  // Returns the bytes that were moved.
  uint64_t Compact();

  // Lets a peer reach all present and future pages.
  void Share(Device& peer);

  // The pool's memory goes back to the driver some time after its last block.
  void ReleasePool(uint64_t id) noexcept;

  // Takes back the held blocks whose work has ended and, with `homes`, learns of all that has.
  void Poll(bool homes);

  Arena& arena() { return arena_; }
  bool paging() const { return pager_.enabled(); }

 private:
  static constexpr uint32_t kUsualEffort = 8;
  static constexpr bool kNo = false;
  static constexpr bool kYes = true;

  struct Slot {
    explicit Slot(Device& /*device*/) {}
    PerProcess<Allocator> memory;
    PerProcess<Allocator> pinned;
  };
  static PerDevice<Slot> slots_;

  // These need the arena's lock.
  Heap* FindPool(uint64_t id);
  Heap& HeapFor(uint64_t id);
  void AddHolder(Queue& queue, uint64_t epoch) noexcept;
  [[gnu::always_inline]] Block& HandOut(Block& block, Cache& cache, const Request& request) {
    block.state = Block::State::kLive;
    block.cache = &cache;
    block.requested = request.bytes;
    block.stream = request.stream;
    ++cache.blocks_out;
    arena_.ledger.Allocated(block);
    return block;
  }
  // A free counts as a use on the block's home.
  [[gnu::always_inline]] void Release(Block& block) noexcept {
    arena_.ledger.Released(block);
    Queue* home = block.cache->queue();
    block.epoch = home != nullptr ? home->EpochOfRelease() : 0;
  }
  // These two let go of it.
  void FreeSettled(Block& block, std::unique_lock<Lock>& lock) noexcept;
  static void EndEpoch(Cache& cache, std::unique_lock<Lock>& lock) noexcept;

  Block& AllocateAfterMiss(const Request& request);
  Block& AllocateWhenShort(const Request& request, uint64_t size, Error refusal);
  bool CouldFit(uint64_t size, uint64_t heap);

  // How far an attempt goes to find memory.
  enum class Effort : uint8_t { kUsual, kReturnSegments, kReturnAll };
  // Takes the driver lock. Throws out of memory with only the bare cause.
  Block& Attempt(const Request& request, uint64_t size, Effort effort);

  // These need the driver lock.
  Block* TakeCached(Cache& cache, uint64_t size, bool any_segment);
  Block& Supply(Cache& cache, uint64_t size, Effort effort);
  // Of every heap that does not keep its memory.
  // The main heap keeps its addresses.
  void ReturnToDriver(bool main_segments, bool main_pages);

  Backlog Unfinished(bool homes);

  const uint32_t generation_ = Generation();
  Arena arena_;
  Segmenter segmenter_{arena_};
  Pager pager_{arena_};
  // These need the arena's lock.
  Backlog holders_;  // The queues that hold blocks or graphs.
  size_t expected_releases_ = 0;
  std::unordered_map<const Block*, size_t> keepers_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_ALLOCATOR_H_
