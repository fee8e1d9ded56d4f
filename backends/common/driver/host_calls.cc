#include "backends/common/driver/host_calls.h"

#include <algorithm>
#include "backends/common/driver/waiting.h"

namespace polydev::backend::driver {

bool Past::Pending() const {
  return std::ranges::any_of(marks_,
                             [](const Mark& mark) { return mark.track->ended < mark.calls; });
}

polydev_status Past::Outcome() const {
  for (const Mark& mark : marks_) {
    if (mark.track->failed_call <= mark.counted) return mark.track->failure;
  }
  return POLYDEV_OK;
}

void Past::Add(const Mark& mark) {
  const auto known = std::ranges::lower_bound(marks_, mark.track, {}, &Mark::track);
  if (known == marks_.end() || known->track != mark.track) {
    marks_.insert(known, mark);
    return;
  }
  known->calls = std::max(known->calls, mark.calls);
  known->counted = std::max(known->counted, mark.counted);
}

void Past::Add(const std::shared_ptr<Track>& track, uint64_t calls) { Add({track, calls, calls}); }

void Past::Add(const Past& other, bool failures) {
  for (const Mark& mark : other.marks_) Add({mark.track, mark.calls, failures ? mark.counted : 0});
}

void Past::ForgetSuccesses() {
  std::erase_if(marks_, [](const Mark& mark) {
    return mark.track->ended >= mark.calls && mark.track->failed_call > mark.counted;
  });
}

bool HostCalls::HasFailed() {
  const std::lock_guard guard(mutex_);
  past_.ForgetSuccesses();
  any_ = !past_.empty();
  return past_.Outcome() != POLYDEV_OK;
}

Past HostCalls::Snapshot() {
  const std::lock_guard guard(mutex_);
  past_.ForgetSuccesses();
  any_ = !past_.empty();
  return past_;
}

void HostCalls::Queue(Stream& stream, std::function<polydev_status()> function, bool always) {
  const std::lock_guard guard(mutex_);
  while (!calls_.empty() && calls_.front().track->ended >= calls_.front().number)
    calls_.pop_front();
  if (!track_) track_ = std::make_shared<Track>();
  past_.ForgetSuccesses();
  past_.Add(track_, queued_);  // So that nothing can throw once the call is queued.
  calls_.push_back({std::move(function), always ? Past() : past_, track_, queued_ + 1});
  try {
    stream.Call(Run, &calls_.back());
  } catch (const std::exception&) {
    calls_.pop_back();
    throw;
  }
  past_.Add(track_, ++queued_);
  any_ = true;
}

void HostCalls::Run(void* call) {
  const auto& [function, before, track, number] = *static_cast<Call*>(call);
  const Activity activity;
  if (!activity.allowed()) return;
  const polydev_status status = before.Outcome() == POLYDEV_OK ? function() : POLYDEV_OK;
  if (status != POLYDEV_OK && track->failed_call > number) {
    track->failure = status;
    track->failed_call = number;
  }
  track->ended = number;  // Last: the call may be freed from here on.
}

void HostCalls::Follow(const Past& other, bool failures) {
  if (other.empty()) return;
  const std::lock_guard guard(mutex_);
  past_.Add(other, failures);
  past_.ForgetSuccesses();
  any_ = !past_.empty();
}

void HostCalls::Resume() {
  const std::lock_guard guard(mutex_);
  past_ = {};
  track_ = nullptr;
  queued_ = 0;
  any_ = false;
}

}  // namespace polydev::backend::driver
