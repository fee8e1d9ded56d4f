#include "core/stream/resource.h"

#include <algorithm>
#include <new>
#include <utility>

#include "core/base/log.h"

namespace polydev::core {

void Resource::DeleteUses(Uses* first) {
  while (first != nullptr) delete std::exchange(first, first->more.load());
}

Ref<Marker> Resource::MarkerToFollow(const Queue& queue) {
  const uint64_t epoch = inherited_epoch_.load();
  if (!home_->Reached(epoch)) {
    for (const Uses* uses = &uses_; uses != nullptr; uses = uses->more.load()) {
      if (std::ranges::any_of(uses->slots, [&](const Use& use) { return use.Covers(queue, 1); }))
        return {};
    }
    if (Ref<Marker> marker = home_->MarkerFor(epoch)) return marker;
  }
  inherited_epoch_.store(0, std::memory_order_release);
  return {};
}

Resource::Use& Resource::SlotFor(Queue& queue) {
  Use* spare = nullptr;
  Uses* last = &uses_;
  for (Uses* uses = &uses_; uses != nullptr; uses = uses->more.load()) {
    last = uses;
    for (Use& use : uses->slots) {
      const Queue* user = use.queue.load();
      if (user == &queue) return use;
      if (spare == nullptr && (user == nullptr || user->finished())) spare = &use;
    }
  }
  if (spare == nullptr) {
    auto* more = new Uses;
    last->more.store(more);
    spare = more->slots.data();
  }
  spare->epoch.store(0);
  Ref<Queue>::Adopt(spare->queue.exchange(Ref<Queue>(&queue).Detach()));
  return *spare;
}

void Resource::RecordOtherUse(Queue& queue, uint64_t epoch) noexcept {
  for (const Use& use : uses_.slots) {
    if (use.Covers(queue, epoch)) return;
  }
  try {
    const std::lock_guard guard(lock_);
    Use& use = SlotFor(queue);
    use.epoch.store(std::max(use.epoch.load(), epoch), std::memory_order_relaxed);
  } catch (const std::bad_alloc&) {
    Retain();  // With no note of the use, the only safe time to free it is never.
    LogCurrentError("recording a use");
  }
}

void Resource::OnLastRelease() noexcept {
  if (uses_.slots[0].queue.load() == nullptr || std::exchange(retired_, true)) {
    Destroy();
  } else {
    HandToQueues();
  }
}

[[gnu::noinline]] void Resource::HandToQueues() noexcept {
  // Whichever of this and the queues lets go last comes back to OnLastRelease.
  const Ref<RefCounted> self(this);
  for (Uses* uses = &uses_; uses != nullptr; uses = uses->more.load()) {
    for (const Use& use : uses->slots) {
      const auto queue = Ref<Queue>::Adopt(use.queue.load());
      if (!queue) continue;
      const uint64_t epoch = std::min(use.epoch.load(), queue->epoch());
      if (queue->Reached(epoch) || queue->Poll(epoch)) continue;
      OnHeldBy(*queue, epoch);
      queue->HoldUntil(epoch, self);
    }
  }
}

}  // namespace polydev::core
