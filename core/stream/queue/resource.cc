#include "core/stream/queue/resource.h"

#include <algorithm>
#include <new>
#include <unordered_map>
#include <utility>

#include "core/base/log.h"

namespace polydev::core {

// The uses by the queues that have found no room in `uses_`.
struct Resource::MoreUses {
  struct Entry {
    Ref<Queue> queue;
    uint64_t epoch = 0;
  };

  std::unordered_map<const Queue*, Entry> entries;
  size_t size_after_sweep = 0;
};

void Resource::DeleteMoreUses() noexcept { delete std::exchange(more_uses_, nullptr); }

bool Resource::WasUsedBy(const Queue& queue) {
  if (std::ranges::any_of(uses_, [&](const Use& use) { return use.Covers(queue, 1); })) return true;
  const LockGuard guard(lock_);
  return more_uses_ != nullptr && more_uses_->entries.contains(&queue);
}

Ref<Fence> Resource::FenceToFollow(const Queue& queue) {
  const uint64_t epoch = inherited_epoch_.load();
  if (!home_->Reached(epoch)) {
    if (WasUsedBy(queue)) return {};
    if (Ref<Fence> fence = home_->FenceFor(epoch)) return fence;
  }
  inherited_epoch_.store(0, std::memory_order_release);
  return {};
}

void Resource::Note(Queue& queue, uint64_t epoch) {
  Use* spare = nullptr;
  for (Use& use : uses_) {
    const Queue* user = use.queue.load();
    if (user == &queue) {
      use.epoch.store(std::max(use.epoch.load(), epoch), std::memory_order_relaxed);
      return;
    }
    if (spare == nullptr && (user == nullptr || user->finished())) spare = &use;
  }
  if (spare != nullptr) {
    spare->epoch.store(0);
    Ref<Queue>::Adopt(spare->queue.exchange(Ref<Queue>(&queue).Detach()));
    spare->epoch.store(epoch);
    return;
  }
  if (more_uses_ == nullptr) more_uses_ = new MoreUses;
  auto& [entries, size_after_sweep] = *more_uses_;
  if (entries.size() > 2 * size_after_sweep) {  // So that a use's average cost is constant.
    std::erase_if(entries, [](const auto& entry) { return entry.second.queue->finished(); });
    size_after_sweep = entries.size();
  }
  MoreUses::Entry& entry = entries[&queue];
  entry = {Ref<Queue>(&queue), std::max(entry.epoch, epoch)};
}

void Resource::RecordOtherUse(Queue& queue, uint64_t epoch) noexcept {
  if (std::ranges::any_of(uses_, [&](const Use& use) { return use.Covers(queue, epoch); })) return;
  if (borrowed_) queue.NoteBorrowedMemory();
  try {
    const LockGuard guard(lock_);
    Note(queue, epoch);
  } catch (const std::bad_alloc&) {
    Retain();  // With no note of the use, the only safe time to free it is never.
    LogCurrentError("recording a use");
  }
}

void Resource::OnLastRelease() noexcept {
  if (uses_[0].queue.load() == nullptr || std::exchange(retired_, true)) {
    Destroy();
  } else {
    HandToQueues();
  }
}

[[gnu::noinline]] void Resource::HandToQueues() noexcept {
  // Whichever of this function and the queues lets go last comes back to OnLastRelease.
  const Ref<RefCounted> self(this);
  const auto hand_to = [&](Queue& queue, uint64_t used_in) {
    const uint64_t epoch = std::min(used_in, queue.epoch());
    if (queue.Reached(epoch) || queue.Poll(epoch)) return;
    OnHeldBy(queue, epoch);
    queue.HoldUntil(epoch, self);
  };
  for (const Use& use : uses_) {
    if (const auto queue = Ref<Queue>::Adopt(use.queue.load())) hand_to(*queue, use.epoch.load());
  }
  if (more_uses_ == nullptr) return;
  for (const auto& [key, entry] : more_uses_->entries) hand_to(*entry.queue, entry.epoch);
  DeleteMoreUses();
}

}  // namespace polydev::core
