#include "core/stream/queue/timeline.h"

#include <algorithm>
#include <utility>

namespace polydev::core {

uint64_t Timeline::EndEpoch() {
  pending_.Reserve();  // So that Cover cannot fail once the fence is recorded.
  return epoch_.fetch_add(1);
}

void Timeline::Cover(uint64_t epoch, Ref<Fence> fence) noexcept {
  covered_ = epoch;
  if (fence) pending_.Push({epoch, std::move(fence)});
}

void Timeline::Reach(uint64_t epoch) noexcept {
  covered_ = std::max(covered_, epoch);
  reached_ = std::max(reached_.load(), epoch);
}

void Timeline::Advance() {
  while (!pending_.empty() && pending_.front().fence->Done()) {
    const Pending done = pending_.Pop();
    Reach(done.epoch);
    if (const Error* failure = done.fence->failure()) NoteFailure(*failure);
  }
}

Ref<Fence> Timeline::FenceFor(uint64_t epoch) const {
  const auto pending = pending_.items();
  const auto first = std::ranges::lower_bound(pending, epoch, {}, &Pending::epoch);
  return first != pending.end() ? first->fence : Ref<Fence>();
}

void Timeline::NoteFailure(const Error& error) {
  constexpr size_t kMostRemembered = 64;
  if (failures_.size() == kMostRemembered) {
    if (FailureWasRead()) return;
    failures_.pop_back();
  }
  failures_.push_back(error);
}

bool Timeline::FailureWasRead() const { return std::ranges::any_of(failures_, &Error::was_read); }

}  // namespace polydev::core
