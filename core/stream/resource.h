// An object that queued work uses. After its last release it lives on until that work has ended.
//
// Memory from the allocator has a home queue, whose uses need no record: the allocator keeps to
// that queue's order itself. Its earlier owner's work may still be queued there, so any other queue
// follows that work before its own first use.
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
  // The epoch of a use that lasts until the last release.
  static constexpr uint64_t kUntilRelease = UINT64_MAX;

  // Takes no lock and writes nothing while the queue and its epoch are those of an earlier use, and
  // allocates only for more than three live streams beside its home.
  void RecordUse(Queue& queue, uint64_t epoch) noexcept {
    if (home_ != &queue && !uses_.slots[0].Covers(queue, epoch)) RecordOtherUse(queue, epoch);
  }

  const Queue* home() const { return home_; }

  // Whether to ask MarkerToFollow before work that uses this is queued.
  bool MustFollowHome(const Queue& queue) const {
    return home_ != &queue && inherited_epoch_.load(std::memory_order_acquire) != 0;
  }
  // Null if the earlier owner's work has ended, or `queue` has followed it already.
  Ref<Marker> MarkerToFollow(const Queue& queue);

  // A graph begins or ceases to keep it.
  virtual void OnKept(bool /*kept*/) noexcept {}

 protected:
  Resource() = default;
  // `home` outlives this, and reaches `inherited_epoch` when the earlier owner's work has ended.
  Resource(Queue* home, uint64_t inherited_epoch)
      : home_(home), inherited_epoch_(inherited_epoch) {}
  ~Resource() override {
    if (Uses* more = uses_.more.load(std::memory_order_relaxed)) DeleteUses(more);
  }

  // Its last reference is gone, and `queue` is about to hold it until `epoch`.
  virtual void OnHeldBy(Queue& /*queue*/, uint64_t /*epoch*/) noexcept {}

  // The work has ended too.
  virtual void Destroy() noexcept { delete this; }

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
    std::array<Use, 3> slots;
    std::atomic<Uses*> more = nullptr;
  };

  static void DeleteUses(Uses* first);
  void RecordOtherUse(Queue& queue, uint64_t epoch) noexcept;
  Use& SlotFor(Queue& queue);
  void OnLastRelease() noexcept final;
  void HandToQueues() noexcept;

  Queue* const home_ = nullptr;
  std::atomic<uint64_t> inherited_epoch_ = 0;
  Uses uses_;
  Lock lock_;
  bool retired_ = false;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_RESOURCE_H_
