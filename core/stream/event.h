// A public event: a name for its latest marker.
#ifndef POLYDEV_CORE_STREAM_EVENT_H_
#define POLYDEV_CORE_STREAM_EVENT_H_

#include <cstdint>
#include <optional>

#include "core/base/lock.h"
#include "core/base/ref.h"
#include "core/stream/marker.h"
#include "core/stream/stream.h"

namespace polydev::core {

class Event final : public RefCounted {
 public:
  explicit Event(bool timed) : timed_(timed) {}
  static Ref<Event> Wrap(Device& device, void* native, uint32_t flags);

  void Record(Stream& stream);

  // The present record, or null.
  Ref<Marker> marker() { return Snapshot().marker; }

  // These throw the error of the work before the record.
  bool Done() {
    // The lock costs less than taking a reference, and a query does not block.
    const std::lock_guard guard(lock_);
    if (!record_.marker) return true;
    if (!record_.marker->Done()) return false;
    record_.marker->ThrowFailure();
    return true;
  }
  void Synchronize(const Deadline& deadline);
  // Nanoseconds, or nothing while either is pending.
  static std::optional<int64_t> Elapsed(Event& start, Event& end);

  void* Native();

 private:
  // The fallback for a device that cannot time events: reads the host's clock in stream order.
  struct Stamp final : HostCall {
    polydev_status Invoke() override;
    std::atomic<Clock::time_point> time;
  };
  struct Recorded {
    Ref<Marker> marker;
    Ref<Stamp> stamp;
  };

  Recorded Snapshot();
  Recorded TimedSnapshot(const char* which);

  Lock lock_;
  Recorded record_;
  const bool timed_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_EVENT_H_
