#include "core/stream/point.h"

namespace polydev::core {

polydev_status Point::Stamp::Invoke() {
  time = Clock::now();
  return POLYDEV_OK;
}

Point Point::Record(Queue& queue, bool timed) {
  const bool device_clock = timed && Has(queue.device().tables().timing);
  Point point;
  if (timed && !device_clock) {
    point.stamp = MakeRef<Stamp>();
    HostCallOperation operation(point.stamp);
    queue.Enqueue(operation);
  }
  point.marker = queue.Mark(device_clock ? POLYDEV_RECORD_TIMED : 0);
  return point;
}

std::chrono::nanoseconds Point::Since(const Point& start) const {
  if (stamp && start.stamp) return stamp->time.load() - start.stamp->time.load();
  Device& device = marker->device();
  device.RequireUsable();
  int64_t nanoseconds = 0;
  device.Check(device.tables().timing.elapsed(device.handle(), start.marker->handle(),
                                              marker->handle(), &nanoseconds),
               "elapsed");
  return std::chrono::nanoseconds(nanoseconds);
}

}  // namespace polydev::core
