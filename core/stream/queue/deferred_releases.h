// Objects that were released while queued work still used them, each with that work's epoch.
#ifndef POLYDEV_CORE_STREAM_QUEUE_DEFERRED_RELEASES_H_
#define POLYDEV_CORE_STREAM_QUEUE_DEFERRED_RELEASES_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#include "core/base/ref.h"

namespace polydev::core {

// Its owner's lock guards it. It stops allocating once it has reached its largest size.
class DeferredReleases {
 public:
  bool empty() const { return heap_.empty(); }
  // No object has a later epoch.
  uint64_t latest_epoch() const { return latest_epoch_; }
  bool AnyDue(uint64_t reached) const { return !empty() && heap_.front().epoch <= reached; }

  // If there is no room this throws, and leaks the object rather than free it too early.
  void Add(uint64_t epoch, Ref<RefCounted> object) {
    heap_.push_back({epoch, ++added_, object.Detach()});
    std::ranges::push_heap(heap_, std::greater<>());
    latest_epoch_ = std::max(latest_epoch_, epoch);
  }

  // Takes out the object with the earliest epoch, and of those the first that was added.
  Ref<RefCounted> Take() {
    std::ranges::pop_heap(heap_, std::greater<>());
    RefCounted* object = heap_.back().object;
    heap_.pop_back();
    return Ref<RefCounted>::Adopt(object);
  }

 private:
  struct Entry {
    bool operator>(const Entry& other) const {
      return std::tie(epoch, number) > std::tie(other.epoch, other.number);
    }

    uint64_t epoch;
    uint64_t number;
    RefCounted* object;  // A reference. A queue is not destroyed before it has taken them all.
  };

  std::vector<Entry> heap_;
  uint64_t added_ = 0;
  uint64_t latest_epoch_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_QUEUE_DEFERRED_RELEASES_H_
