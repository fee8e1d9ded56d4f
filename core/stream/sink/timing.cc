#include "core/stream/sink/timing.h"

#include <atomic>

#include "core/stream/sink/stream_queue.h"

namespace polydev::core {

namespace {

// Reads the host's clock in stream order.
struct Stamp final : HostCall {
  polydev_status Invoke() override {
    time = Clock::now();
    return POLYDEV_OK;
  }

  std::atomic<Clock::time_point> time;
};

}  // namespace

Ref<Fence> RecordTimedFence(StreamQueue& queue) {
  if (queue.executor().handle() != nullptr && Has(queue.device().tables().timing))
    return queue.Mark(POLYDEV_RECORD_TIMED);
  auto stamp = MakeRef<Stamp>();
  HostCallOperation operation(stamp);
  queue.Submit(operation, {});
  Ref<Fence> fence = queue.Mark(0);
  fence->set_stamp(std::move(stamp));
  return fence;
}

std::optional<Clock::time_point> HostTimeOf(const Fence& fence) {
  if (fence.stamp() == nullptr) return std::nullopt;
  return static_cast<const Stamp*>(fence.stamp())->time.load();
}

std::chrono::nanoseconds TimeBetween(const Fence& start, const Fence& end) {
  const auto first = HostTimeOf(start);
  const auto last = HostTimeOf(end);
  if (first && last) return *last - *first;
  Device& device = end.device();
  device.RequireUsable();
  int64_t nanoseconds = 0;
  device.Check(
      device.tables().timing.elapsed(device.handle(), start.handle(), end.handle(), &nanoseconds),
      "elapsed");
  return std::chrono::nanoseconds(nanoseconds);
}

}  // namespace polydev::core
