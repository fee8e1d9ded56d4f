#include "core/allocator/cache.h"

#include <algorithm>
#include <span>
#include "core/allocator/heap.h"

namespace polydev::core {

Cache::Cache(Heap& heap, Queue* queue)
    : awake(queue == nullptr),  // The settled cache is in no roster, and is never to be woken.
      heap_(heap),
      queue_(queue),
      // A pool's pages never move, so its log only counts to the end of an epoch.
      most_frees_(heap.is_pool() ? kFreesPerEpoch : kMostFrees),
      frees_(queue != nullptr ? std::make_unique_for_overwrite<Free[]>(most_frees_) : nullptr),
      small_(heap.is_pool() ? nullptr : std::make_unique<FreeIndex>()) {}

void Cache::ForgetFinishedFrees() noexcept {
  const uint64_t reached = queue_->reached();
  size_t dropped = 0;
  for (; dropped < free_count_; dropped += kFreesPerEpoch) {
    const uint64_t epoch =
        std::ranges::max(std::span(&frees_[dropped], kFreesPerEpoch), {}, &Free::epoch).epoch;
    const bool full = free_count_ == most_frees_ && dropped < most_frees_ / 2;
    if (epoch > reached && !full) break;
    forgotten_epoch_ = std::max(forgotten_epoch_, epoch);
  }
  if (dropped != 0) std::copy(frees_.get() + dropped, frees_.get() + free_count_, frees_.get());
  free_count_ -= dropped;
}

bool Cache::ListBusy(std::vector<Interval>& busy) const {
  if (!Reached(forgotten_epoch_)) return false;
  for (const Free& free : std::span(frees_.get(), free_count_)) {
    if (!Reached(free.epoch)) busy.push_back(free.addresses);
  }
  return true;
}

}  // namespace polydev::core
