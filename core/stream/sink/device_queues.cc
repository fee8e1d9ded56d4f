#include "core/stream/sink/device_queues.h"

#include <algorithm>
#include <utility>

#include "core/base/log.h"

namespace polydev::core {

namespace {

constexpr size_t kMostUnreported = 64;

// Indexed by the device's id.
using AllQueues = std::array<Lazy<DeviceQueues>, kMostDevices>;
constinit PerProcess<AllQueues> all_queues;

}  // namespace

DeviceQueues& DeviceQueues::Of(Device& device) {
  return all_queues.Get().at(device.id()).Get([] { return DeviceQueues(); });
}

std::vector<DeviceQueues*> DeviceQueues::OfAllDevices() {
  std::vector<DeviceQueues*> found;
  for (const Lazy<DeviceQueues>& slot : all_queues.Get()) {
    if (DeviceQueues* queues = slot.Peek()) found.push_back(queues);
  }
  return found;
}

StreamQueue& DeviceQueues::Insert(Queues& node, Positions& entry) noexcept {
  StreamQueue& queue = *node.front();
  auto position = entry.extract(entry.begin());
  position.key() = &queue;
  const LockGuard guard(lock_);
  positions_.insert(std::move(position));
  open_.splice(open_.end(), node);
  return queue;
}

void DeviceQueues::Retire(StreamQueue& queue) noexcept {
  queue.Close();
  {
    const LockGuard guard(lock_);
    closed_.splice(closed_.begin(), open_, positions_.find(&queue)->second);
  }
  Sweep(kQuickSweep);
}

void DeviceQueues::Sweep(size_t most) noexcept {
  try {
    std::vector<Ref<StreamQueue>> closed;
    {
      const LockGuard guard(lock_);
      for (size_t left = std::min(most, fences_.size()); left != 0; --left) {
        fences_.splice(fences_.end(), fences_, fences_.begin());
        if (fences_.back()->Done()) fences_.pop_back();
      }
      for (size_t left = std::min(most, closed_.size()); left != 0; --left) {
        closed.push_back(closed_.front());
        closed_.splice(closed_.end(), closed_, closed_.begin());
      }
    }
    std::ranges::sort(closed, {}, [](const Ref<StreamQueue>& queue) { return queue->id().number; });
    for (const Ref<StreamQueue>& queue : closed) {
      const Progress progress = queue->TryFinish();  // May run a caller's release function.
      if (!progress.idle) continue;
      const LockGuard guard(lock_);
      closed_.erase(positions_.extract(queue.get()).mapped());
      if (progress.failure && queue->audience() != Audience::kNobody &&
          unreported_.size() < kMostUnreported)
        unreported_.push_back({*progress.failure, queue->audience()});
    }
  } catch (...) {
    LogCurrentError("cleaning up released streams");
  }
}

std::vector<Ref<StreamQueue>> DeviceQueues::All() {
  const LockGuard guard(lock_);
  std::vector<Ref<StreamQueue>> queues(closed_.begin(), closed_.end());
  queues.insert(queues.end(), open_.begin(), open_.end());
  return queues;
}

std::vector<Error> DeviceQueues::Unreported() {
  const LockGuard guard(lock_);
  std::vector<Error> errors;
  errors.reserve(unreported_.size());
  for (const Failure& failure : unreported_) errors.push_back(failure.error);
  return errors;
}

DeviceQueues::Outcomes DeviceQueues::WaitOnHost(const Deadline& deadline) {
  Outcomes outcomes;
  for (const Ref<StreamQueue>& queue : All())
    outcomes.emplace_back(queue, queue->WaitOnHost(deadline));
  Sweep(SIZE_MAX);
  return outcomes;
}

void DeviceQueues::Report(const Outcomes& outcomes) {
  for (const auto& [queue, outcome] : outcomes) {
    // Sweep has taken over a finished queue's error.
    if (!outcome.failure || queue->finished() || queue->audience() == Audience::kNobody) continue;
    if (queue->audience() == Audience::kProgram || !queue->WasRead(*outcome.failure))
      queue->Report(outcome);
  }
  const LockGuard guard(lock_);
  while (!unreported_.empty()) {
    const Failure oldest = unreported_.front();
    unreported_.pop_front();
    if (oldest.audience == Audience::kProgram || !oldest.error.was_read())
      throw Error(oldest.error);
  }
}

void DeviceQueues::Collect() {
  for (const Ref<StreamQueue>& queue : All()) queue->Collect();
}

}  // namespace polydev::core
