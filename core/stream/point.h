// A marker that may also know its time.
#ifndef POLYDEV_CORE_STREAM_POINT_H_
#define POLYDEV_CORE_STREAM_POINT_H_

#include <atomic>
#include <chrono>

#include "core/stream/host_call.h"
#include "core/stream/marker.h"
#include "core/stream/queue.h"

namespace polydev::core {

struct Point {
  // The fallback for a device that cannot time events: reads the host's clock in stream order.
  struct Stamp final : HostCall {
    polydev_status Invoke() override;
    std::atomic<Clock::time_point> time;
  };

  static Point Record(Queue& queue, bool timed);

  // Both are timed, of one device, and done without a failure.
  std::chrono::nanoseconds Since(const Point& start) const;

  Ref<Marker> marker;
  Ref<Stamp> stamp;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_POINT_H_
