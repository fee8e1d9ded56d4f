#include "core/stream/device_queues.h"

#include <algorithm>
#include <utility>

#include "core/base/log.h"

namespace polydev::core {
namespace {

constexpr size_t kMostUnreported = 64;

struct Slot : PerProcess<DeviceQueues> {
  explicit Slot(Device& /*device*/) {}
};
constinit PerDevice<Slot> slots;

}  // namespace

DeviceQueues& DeviceQueues::Of(Device& device) { return slots.Get(device).Get(); }

void DeviceQueues::Retire(Queue& queue) noexcept {
  queue.Close();
  {
    const std::lock_guard guard(lock_);
    closed_.splice(closed_.end(), open_, std::ranges::find(open_, &queue, &Ref<Queue>::get));
  }
  Sweep();
}

void DeviceQueues::Sweep() noexcept {
  try {
    std::vector<Ref<Queue>> closed;
    {
      const std::lock_guard guard(lock_);
      markers_.remove_if([](const Ref<Marker>& marker) { return marker->Done(); });
      closed.assign(closed_.begin(), closed_.end());
    }
    for (const Ref<Queue>& queue : closed) {
      const Queue::Progress progress = queue->TryFinish();  // May run a caller's release function.
      if (!progress.idle) continue;
      const std::lock_guard guard(lock_);
      if (progress.failure && unreported_.size() < kMostUnreported)
        unreported_.push_back(*progress.failure);
      closed_.erase(std::ranges::find(closed_, queue.get(), &Ref<Queue>::get));
    }
  } catch (...) {
    LogCurrentError("cleaning up released streams");
  }
}

std::vector<Ref<Queue>> DeviceQueues::All() {
  const std::lock_guard guard(lock_);
  std::vector<Ref<Queue>> queues(closed_.begin(), closed_.end());
  queues.insert(queues.end(), open_.begin(), open_.end());
  return queues;
}

DeviceQueues::Outcomes DeviceQueues::Await(const Deadline& deadline) {
  Outcomes outcomes;
  for (const Ref<Queue>& queue : All()) outcomes.emplace_back(queue, queue->Await(deadline));
  Sweep();
  return outcomes;
}

void DeviceQueues::Report(const Outcomes& outcomes) {
  for (const auto& [queue, outcome] : outcomes) {
    if (!queue->finished()) queue->Report(outcome);  // Sweep has taken over a finished one's error.
  }
  const std::lock_guard guard(lock_);
  if (unreported_.empty()) return;
  const Error oldest = unreported_.front();
  unreported_.pop_front();
  throw Error(oldest);
}

void DeviceQueues::Poison(const Error& error) {
  for (const Ref<Queue>& queue : All()) {
    if (!queue->Poll(queue->epoch())) queue->Poison(error);
  }
}

void DeviceQueues::Collect() {
  for (const Ref<Queue>& queue : All()) queue->Collect();
}

}  // namespace polydev::core
