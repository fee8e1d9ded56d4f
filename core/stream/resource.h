// An object that queued work uses. After its last release it lives on until that work has ended.
#ifndef POLYDEV_CORE_STREAM_RESOURCE_H_
#define POLYDEV_CORE_STREAM_RESOURCE_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "core/base/lock.h"
#include "core/base/ref.h"
#include "core/stream/queue.h"

namespace polydev::core {

class Resource : public RefCounted {
 public:
  // Takes no lock and writes nothing while the queue and its epoch are those of an earlier use, and
  // allocates only for more than four live streams.
  void RecordUse(Queue& queue, uint64_t epoch) noexcept {
    if (!uses_.slots[0].Covers(queue, epoch)) RecordOtherUse(queue, epoch);
  }

 protected:
  Resource() = default;
  ~Resource() override;

  // Its last reference is gone, and `queue` is about to hold it.
  virtual void OnHeldBy(Queue& /*queue*/) noexcept {}

 private:
  struct Use {
    bool Covers(const Queue& user, uint64_t now) const {
      return queue.load(std::memory_order_acquire) == &user &&
             epoch.load(std::memory_order_relaxed) >= now;
    }

    std::atomic<Queue*> queue = nullptr;  // A reference.
    std::atomic<uint64_t> epoch = 0;
  };
  struct Uses {
    std::array<Use, 4> slots;
    std::atomic<Uses*> more = nullptr;
  };

  void RecordOtherUse(Queue& queue, uint64_t epoch) noexcept;
  Use& SlotFor(Queue& queue);
  void OnLastRelease() noexcept final;

  Uses uses_;
  Lock lock_;
  bool retired_ = false;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_RESOURCE_H_
