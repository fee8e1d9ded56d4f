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
    for (const Use& use : uses_.slots) {
      if (use.queue.load(std::memory_order_acquire) == &queue &&
          use.epoch.load(std::memory_order_relaxed) >= epoch) [[likely]] {
        return;
      }
    }
    RecordNewUse(queue, epoch);
  }

 protected:
  Resource() = default;
  ~Resource() override;

  // Its last reference is gone, and `queue` is about to hold it.
  virtual void OnHeldBy(Queue& /*queue*/) noexcept {}

 private:
  struct Use {
    std::atomic<Queue*> queue = nullptr;  // A reference.
    std::atomic<uint64_t> epoch = 0;
  };
  struct Uses {
    std::array<Use, 4> slots;
    std::atomic<Uses*> more = nullptr;
  };

  void RecordNewUse(Queue& queue, uint64_t epoch) noexcept;
  Use& SlotFor(Queue& queue);
  void OnLastRelease() noexcept final;

  Uses uses_;
  Lock lock_;
  bool retired_ = false;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_RESOURCE_H_
