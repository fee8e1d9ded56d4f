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

class Event final : public RefCounted, public Quarantined {
 public:
  explicit Event(bool timed) : timed_(timed) {}
  static Ref<Event> Wrap(Device& device, void* native, uint32_t flags);

  static Ref<Event> At(Recorded record);

  void Record(Stream& stream);

  // Its marker is null if it has never been recorded.
  Recorded Snapshot();

  // These throw the error of the work before the record.
  bool Done() {
    // The lock costs less than taking a reference, and a query does not block.
    const std::lock_guard guard(lock_);
    Marker* marker = record_.point.marker.get();
    if (marker == nullptr) return true;
    RefuseIfCaptured(*marker);
    if (!marker->Done()) return false;
    if (Observing()) [[unlikely]]
      ObserveEnded(record_.notes);
    marker->ThrowFailure();
    return true;
  }
  void Synchronize(const Deadline& deadline);
  // Nanoseconds, or nothing while either is pending.
  static std::optional<int64_t> Elapsed(Event& start, Event& end);

  void* Native();

 private:
  static void RefuseIfCaptured(const Marker& marker) {
    if (Capture* capture = marker.capture()) [[unlikely]]
      capture->Refuse("the event was recorded in a capture, so it cannot be waited for or timed");
  }
  Recorded TimedSnapshot(const char* which);

  Lock lock_;
  Recorded record_;
  const bool timed_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_EVENT_H_
