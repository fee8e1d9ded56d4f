// An object that queued work uses, such as a buffer, a kernel or a group. After its last release it
// lives on until that work has ended.
//
// Memory from the allocator has a home: the queue for which it was allocated. Uses on that queue
// need no record, since the allocator keeps to that queue's order itself. The memory's earlier
// owner may still have work queued there, so any other queue waits for that work before its own
// first use.
#ifndef POLYDEV_CORE_STREAM_QUEUE_RESOURCE_H_
#define POLYDEV_CORE_STREAM_QUEUE_RESOURCE_H_

#include <array>
#include <atomic>
#include <cstdint>

#include "core/base/lock.h"
#include "core/base/ref.h"
#include "core/stream/queue/operation.h"
#include "core/stream/queue/queue.h"

namespace polydev::core {

class Resource : public RefCounted {
 public:
  // The epoch of a use that lasts until the last release.
  static constexpr uint64_t kUntilRelease = UINT64_MAX;

  // Takes no lock and writes nothing while the queue and its epoch are those of an earlier use, and
  // allocates only for more than three live streams beside the home.
  void RecordUse(Queue& queue, uint64_t epoch) noexcept {
    if (home_ != &queue && !uses_[0].Covers(queue, epoch)) RecordOtherUse(queue, epoch);
  }

  Queue* home() const { return home_; }
  // The capture for which the memory was allocated, or null.
  virtual Capture* allocated_in() const { return nullptr; }
  // Whether it is, or uses, memory or code that the program owns. See exit.h.
  bool borrowed() const { return borrowed_; }

  // Whether to ask FenceToFollow before work that uses this is queued on `queue`.
  bool MustFollowHome(const Queue& queue) const {
    return home_ != &queue && inherited_epoch_.load(std::memory_order_acquire) != 0;
  }
  // Null if the earlier owner's work has ended, or if `queue` has waited for it already.
  Ref<Fence> FenceToFollow(const Queue& queue);

  // A graph begins or ceases to keep it.
  virtual void OnKept(bool /*kept*/) noexcept {}

 protected:
  Resource() = default;
  // `home` outlives this, and reaches `inherited_epoch` when the earlier owner's work has ended.
  Resource(Queue* home, uint64_t inherited_epoch)
      : home_(home), inherited_epoch_(inherited_epoch) {}
  ~Resource() override {
    if (more_uses_ != nullptr) [[unlikely]]
      DeleteMoreUses();
  }

  // Call this before the first use.
  void set_borrowed() { borrowed_ = true; }

  // Its last reference is gone, and `queue` is about to hold it until `epoch`.
  virtual void OnHeldBy(Queue& /*queue*/, uint64_t /*epoch*/) noexcept {}

  // The work that used it has ended too.
  virtual void Destroy() noexcept { delete this; }

 private:
  // A queue's latest use. It is read without the lock.
  struct Use {
    bool Covers(const Queue& user, uint64_t now) const {
      return queue.load(std::memory_order_acquire) == &user &&
             epoch.load(std::memory_order_relaxed) >= now;
    }

    std::atomic<Queue*> queue = nullptr;  // A reference.
    std::atomic<uint64_t> epoch = 0;
  };
  struct MoreUses;

  void DeleteMoreUses() noexcept;
  void RecordOtherUse(Queue& queue, uint64_t epoch) noexcept;
  void Note(Queue& queue, uint64_t epoch) REQUIRES(lock_);
  bool WasUsedBy(const Queue& queue);
  void OnLastRelease() noexcept final;
  void HandToQueues() noexcept;

  Queue* const home_ = nullptr;
  std::atomic<uint64_t> inherited_epoch_ = 0;
  std::array<Use, 3> uses_;
  MoreUses* more_uses_ = nullptr;
  Lock lock_;  // Guards `more_uses_`, and each change of `uses_`.
  bool retired_ = false;
  bool borrowed_ = false;
};

inline bool IsBorrowed(const MemoryRange& range) {
  return range.resource != nullptr ? range.resource->borrowed() : range.size != 0;
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_QUEUE_RESOURCE_H_
