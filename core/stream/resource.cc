#include "core/stream/resource.h"

#include <algorithm>
#include <new>
#include <utility>

#include "core/base/log.h"

namespace polydev::core {

Resource::~Resource() {
  for (Uses* uses = uses_.more.load(); uses != nullptr;)
    delete std::exchange(uses, uses->more.load());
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
  if (std::exchange(retired_, true)) {
    delete this;
    return;
  }
  const Ref<RefCounted> self(
      this);  // Whichever of this and the queues lets go last comes back here.
  for (Uses* uses = &uses_; uses != nullptr; uses = uses->more.load()) {
    for (const Use& use : uses->slots) {
      const auto queue = Ref<Queue>::Adopt(use.queue.load());
      if (!queue || queue->Reached(use.epoch.load())) continue;
      OnHeldBy(*queue);
      queue->HoldUntil(use.epoch.load(), self);
    }
  }
}

}  // namespace polydev::core
