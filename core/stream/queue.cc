#include "core/stream/queue.h"

#include <algorithm>
#include <utility>

#include "core/base/log.h"
#include "core/base/settings.h"

namespace polydev::core {
namespace {

constexpr size_t kMostHeldLazily = 64;

}  // namespace

Ref<Marker> Queue::Mark(uint32_t flags) {
  DropReached();
  const std::lock_guard guard(lock_);
  return MarkLocked(flags);
}

Ref<Marker> Queue::MarkLocked(uint32_t flags) {
  pending_.push_back({epoch_.fetch_add(1), {}});  // First, so that nothing throws after Record.
  try {
    pending_.back().marker = Record(flags);
  } catch (...) {
    pending_.pop_back();
    throw;
  }
  if (poison_) pending_.back().marker->Abort(*poison_);
  covered_ = pending_.back().epoch;
  held_lazily_ = 0;
  return pending_.back().marker;
}

std::optional<Error> Queue::Fence::Failure() const {
  return marker && marker->failure() != nullptr ? *marker->failure() : failure;
}

Queue::Fence Queue::FenceLocked() {
  if (closed_) return closing_fence_;
  const uint64_t epoch = epoch_.fetch_add(1);
  Progress progress = paused_ ? Progress{!pausing_fence_.marker, pausing_fence_.failure} : Query();
  if (!progress.idle && paused_) {
    pending_.push_back({epoch, pausing_fence_.marker});
    covered_ = epoch;
    held_lazily_ = 0;
    return pausing_fence_;
  }
  if (!progress.idle) return {.marker = MarkLocked(0)};
  reached_ = covered_ = epoch;
  held_lazily_ = 0;
  return {.failure = std::move(progress.failure)};
}

Queue::Outcome Queue::Await(const Deadline& deadline) {
  std::unique_lock lock(lock_);
  const Fence fence = FenceLocked();
  const uint64_t reports = reports_;
  lock.unlock();
  const bool ended = !fence.marker || fence.marker->Wait(deadline);
  DropReached();
  if (!ended) {
    device_.Fail(POLYDEV_TIMED_OUT, "a stream's work did not end within ", deadline.Describe(),
                 "; it goes on, and can be waited for again");
  }
  // Another thread may have been first to find that the work has ended, and is still releasing.
  for (Backoff backoff; dropping_.load() != 0 && !deadline.Expired();) backoff.Pause();
  lock.lock();
  return {poison_ ? poison_ : fence.Failure(), reports};
}

void Queue::Report(const Outcome& outcome) {
  device_.RequireUsable();
  if (!outcome.failure) return;
  const std::lock_guard guard(lock_);
  // If another thread has cleared this error meanwhile, the stream's present one is a newer one.
  if (reports_ == outcome.reports_before && !finished_) {
    if (!closed_) Resume();
    closing_fence_ = {};
    pausing_fence_ = {};
    poison_.reset();
    poisoned_ = false;
    ++reports_;
  }
  throw Error(*outcome.failure);
}

void Queue::Poison(const Error& error) {
  DropReached();
  const std::lock_guard guard(lock_);
  poison_ = error;
  poisoned_ = true;
  for (const Pending& pending : pending_) pending.marker->Abort(error);
}

std::optional<Error> Queue::poison() {
  if (!poisoned_) return std::nullopt;
  const std::lock_guard guard(lock_);
  return poison_;
}

void Queue::Pause() {
  const std::lock_guard guard(lock_);
  pausing_fence_ = FenceLocked();
  paused_ = true;
}

void Queue::Unpause() noexcept {
  Fence fence;
  const std::lock_guard guard(lock_);
  paused_ = false;
  std::swap(fence, pausing_fence_);
}

void Queue::Close() noexcept {
  try {
    const std::lock_guard guard(lock_);
    closing_fence_ = FenceLocked();
    covered_ = UINT64_MAX;
    if (closing_fence_.marker) {
      pending_.back().epoch = covered_;
    } else {
      reached_ = covered_;
    }
    closed_ = true;
  } catch (...) {
    LogCurrentError("releasing a stream");
    AwaitIdleWithoutMarker();
  }
  OnClose();
}

// The last resort of Close, since a borrowed stream cannot be asked again later. If this fails
// too, the queue never finishes: what it holds is leaked, not freed while in use.
void Queue::AwaitIdleWithoutMarker() noexcept {
  bool idle = false;
  try {
    const Deadline deadline(GetSettings().timeout_ns);
    for (Backoff backoff; !idle && !deadline.Expired(); backoff.Pause()) idle = Query().idle;
  } catch (...) {
    LogCurrentError("releasing a stream");
  }
  const std::lock_guard guard(lock_);
  covered_ = UINT64_MAX;
  if (idle) reached_ = covered_;
  closed_ = true;
}

Queue::Progress Queue::TryFinish() noexcept {
  {
    const std::lock_guard guard(lock_);
    if (!closed_) return {};
  }
  DropReached();
  Progress progress{.idle = true};
  {
    const std::lock_guard guard(lock_);
    if (!pending_.empty() || reached_ < covered_ || finished_.exchange(true)) return {};
    progress.failure = std::exchange(closing_fence_, {}).Failure();
  }
  DropReached();
  OnFinish();
  return progress;
}

void Queue::InsertLocked(uint64_t epoch, Ref<RefCounted> object) noexcept {
  RefCounted* raw = object.Detach();  // If there is no room, it is leaked rather than freed early.
  try {
    held_.emplace_hint(held_.end(), epoch, Ref<RefCounted>())->second = Ref<RefCounted>::Adopt(raw);
  } catch (const std::bad_alloc&) {
    LogCurrentError("putting off a release");
  }
}

void Queue::HoldUntil(uint64_t epoch, Ref<RefCounted> object) noexcept {
  {
    const std::lock_guard guard(lock_);
    InsertLocked(epoch, std::move(object));
  }
  Collect();
}

void Queue::HoldLazily(Ref<RefCounted> object) noexcept {
  {
    const std::lock_guard guard(lock_);
    InsertLocked(epoch(), std::move(object));
    if (++held_lazily_ < kMostHeldLazily) return;
  }
  Collect();
}

bool Queue::Poll(uint64_t epoch) noexcept {
  if (stale()) return true;
  if (Exiting()) return false;
  DropReached();
  const auto done = [&] { return epoch <= reached_ && dropping_ == 0; };
  try {
    const std::lock_guard guard(lock_);
    if (epoch <= covered_) return done();
    FenceLocked();
    if (epoch > reached_ || held_.empty()) return done();
  } catch (...) {
    Log(POLYDEV_LOG_INFO, "a stream will be polled again later: ", CurrentError().what());
    return false;
  }
  DropReached();
  const std::lock_guard guard(lock_);
  return done();
}

Ref<Marker> Queue::MarkerFor(uint64_t epoch) {
  if (Reached(epoch)) return {};
  DropReached();
  const std::lock_guard guard(lock_);
  if (epoch > covered_) FenceLocked();
  if (epoch <= reached_) return {};
  const auto first = std::ranges::lower_bound(pending_, epoch, {}, &Pending::epoch);
  if (first == pending_.end()) {
    device_.Fail(POLYDEV_FAILED,
                 "a released stream's work cannot be waited for: its driver failed");
  }
  return first->marker;
}

bool Queue::Collect() noexcept {
  if (Exiting()) return true;
  try {
    const std::lock_guard guard(lock_);
    if (!held_.empty() && held_.rbegin()->first > covered_) FenceLocked();
  } catch (...) {
    LogCurrentError("putting off a release");  // The next call tries again.
  }
  return DropReached();
}

bool Queue::DropReached() noexcept {
  Held dropped;
  std::unique_lock lock(lock_);
  try {
    for (; !pending_.empty() && pending_.front().marker->Done(); pending_.pop_front()) {
      reached_ = std::max(reached_.load(), pending_.front().epoch);
    }
  } catch (...) {
    Log(POLYDEV_LOG_INFO, "a stream will be polled again later: ", CurrentError().what());
  }
  while (!held_.empty() && held_.begin()->first <= reached_) {
    dropped.insert(dropped.end(), held_.extract(held_.begin()));
  }
  const bool left = !held_.empty();
  if (dropped.empty()) return left;
  ++dropping_;
  lock.unlock();
  dropped.clear();
  --dropping_;
  return left;
}

void Queue::TakeOverFailure(const Marker& marker) const {
  const Error* failure = marker.failure();
  if (failure == nullptr) return;
  if (failure->status() != POLYDEV_DEVICE_LOST || &marker.device() == &device_)
    throw Error(*failure);
  device_.Fail(POLYDEV_FAILED, "the work before an awaited event failed: ", failure->what());
}

void Queue::Invoke(HostCall& call) const {
  const polydev_status status = call.Invoke();
  if (status != POLYDEV_OK) {
    device_.Fail(CallbackFailure(status), "a host function returned ", status, " (",
                 StatusName(status), ")");
  }
}

}  // namespace polydev::core
