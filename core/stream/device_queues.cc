#include "core/stream/device_queues.h"

#include <algorithm>
#include <utility>

#include "core/base/log.h"

namespace polydev::core {
namespace {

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
      if (!unreported_) unreported_ = progress.failure;
      closed_.erase(std::ranges::find(closed_, queue.get(), &Ref<Queue>::get));
    }
  } catch (...) {
    LogCurrentError("cleaning up released streams");
  }
}

void DeviceQueues::Synchronize(const Deadline& deadline) {
  std::vector<Ref<Queue>> queues;
  {
    const std::lock_guard guard(lock_);
    queues.assign(closed_.begin(), closed_.end());
    queues.insert(queues.end(), open_.begin(), open_.end());
  }
  std::optional<Error> first;
  for (const Ref<Queue>& queue : queues) {
    try {
      queue->Synchronize(deadline);
    } catch (const Error& error) {
      if (!first) first = error;
    }
  }
  Sweep();
  if (!first) {
    const std::lock_guard guard(lock_);
    first = std::exchange(unreported_, std::nullopt);
  }
  if (first) throw Error(*first);
}

}  // namespace polydev::core
