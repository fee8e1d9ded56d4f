// The free blocks that one stream may reuse at once.
//
// Work that was queued before a block's release may still be running. New work on the same stream
// queues behind it, so that stream need not wait. Everyone else must, until the stream's queue has
// reached the block's epoch. The cache also logs its recent frees, since merged blocks no longer
// tell which of their pages have finished.
#ifndef POLYDEV_CORE_ALLOCATOR_CACHE_H_
#define POLYDEV_CORE_ALLOCATOR_CACHE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <vector>
#include "core/allocator/block.h"
#include "core/allocator/free_index.h"
#include "core/base/ref.h"
#include "core/stream/queue/queue.h"

namespace polydev::core {

class Heap;

class Cache {
 public:
  // A cache without a queue holds settled blocks, which no work uses.
  Cache(Heap& heap, Queue* queue);

  Heap& heap() const { return heap_; }
  Queue* queue() const { return queue_.get(); }
  // The free blocks in small segments, or all the others. A pool has one index for both.
  FreeIndex& index(bool small) { return *indexes_[small ? 1 : 0]; }
  bool empty() const { return indexes_[0]->empty() && indexes_[1]->empty(); }

  template <class Visit>
  void ForEachIndex(const Visit& visit) const {
    visit(large_);
    if (small_) visit(*small_);
  }

  bool Reached(uint64_t epoch) const { return epoch == 0 || queue_->Reached(epoch); }

  // Logs a free. Returns true when it is time to poll the queue, which ends the epoch. So when
  // memory is next needed, all but the latest frees can be known to have finished.
  bool NoteFree(const Block& block) noexcept {
    NoteEpoch(block.epoch);
    frees_[free_count_++] = {{block.address, block.end()}, block.epoch};
    if (free_count_ % kFreesPerEpoch != 0) [[likely]]
      return false;
    ForgetFinishedFrees();
    return true;
  }

  // Tracks the epoch of the latest release, be the block free already or held by another stream.
  void NoteEpoch(uint64_t epoch) { latest_epoch_ = epoch > latest_epoch_ ? epoch : latest_epoch_; }
  uint64_t latest_epoch() const { return latest_epoch_; }

  // A free block has the epoch of its latest part, though most of it may have finished long ago.
  // This adds the addresses that work may really still use to `busy`, or returns false if the log
  // has overflowed.
  bool ListBusy(std::vector<Interval>& busy) const;

  uint64_t blocks_out = 0;  // Live and held blocks that will come back here.
  bool awake = false;       // See Roster.
  Throttle settling;        // Of complete searches for this cache's finished blocks.

 private:
  struct Free {
    Interval addresses;
    uint64_t epoch;
  };
  static constexpr size_t kFreesPerEpoch = 128;
  static constexpr size_t kMostFrees = 32 * kFreesPerEpoch;

  void ForgetFinishedFrees() noexcept;

  Heap& heap_;
  const Ref<Queue> queue_;
  uint64_t latest_epoch_ = 0;
  size_t free_count_ = 0;
  const size_t most_frees_;
  const std::unique_ptr<Free[]> frees_;
  uint64_t forgotten_epoch_ = 0;  // The latest among the frees that were dropped for lack of room.
  const std::unique_ptr<FreeIndex> small_;  // Null in a pool.
  const std::array<FreeIndex*, 2> indexes_ = {&large_, small_ ? small_.get() : &large_};
  FreeIndex large_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_CACHE_H_
