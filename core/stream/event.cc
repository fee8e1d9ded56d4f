#include "core/stream/event.h"

#include <utility>

#include "core/stream/device_queues.h"
#include "core/stream/native_marker.h"

namespace polydev::core {

polydev_status Event::Stamp::Invoke() {
  time = Clock::now();
  return POLYDEV_OK;
}

Ref<Event> Event::Wrap(Device& device, void* native, uint32_t flags) {
  RequireNativeStreams(device);
  device.RequireUsable();
  auto event = MakeRef<Event>(false);
  const auto wrap = [&] { return NativeMarker::Wrap(device, native, flags); };
  // One that we own may be destroyed only when it has completed.
  event->record_.marker =
      (flags & POLYDEV_WRAP_OWNED) != 0 ? DeviceQueues::Of(device).AddMarker(wrap) : wrap();
  return event;
}

void Event::Record(Stream& stream) {
  const bool device_clock = timed_ && Has(stream.device().tables().timing);
  Recorded record;
  if (timed_ && !device_clock) {
    record.stamp = MakeRef<Stamp>();
    stream.CallHost(record.stamp);
  }
  record.marker = stream.Mark(device_clock ? POLYDEV_RECORD_TIMED : 0);
  const std::lock_guard guard(lock_);
  std::swap(record_, record);
}

Event::Recorded Event::Snapshot() {
  const std::lock_guard guard(lock_);
  return record_;
}

void Event::Synchronize(const Deadline& deadline) {
  const Ref<Marker> awaited = marker();
  if (!awaited) return;
  if (!awaited->Wait(deadline)) {
    awaited->device().Fail(POLYDEV_TIMEOUT, "an event did not complete within ",
                           deadline.Describe(), "; it can be waited for again");
  }
  awaited->ThrowFailure();
}

Event::Recorded Event::TimedSnapshot(const char* which) {
  if (!timed_)
    Fail(POLYDEV_INVALID_ARGUMENT, "the ", which,
         " event was created without POLYDEV_EVENT_TIMING");
  Recorded record = Snapshot();
  if (!record.marker) Fail(POLYDEV_INVALID_STATE, "the ", which, " event has never been recorded");
  return record;
}

std::optional<int64_t> Event::Elapsed(Event& start, Event& end) {
  const Recorded first = start.TimedSnapshot("start");
  const Recorded second = end.TimedSnapshot("end");
  Device& device = first.marker->device();
  if (&second.marker->device() != &device) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the events were recorded on ", device.Label(), " and on ",
         second.marker->device().Label(), ", whose clocks cannot be compared");
  }
  if (!first.marker->Done() || !second.marker->Done()) return std::nullopt;
  first.marker->ThrowFailure();
  second.marker->ThrowFailure();
  if (first.stamp && second.stamp) {
    return std::chrono::nanoseconds(second.stamp->time.load() - first.stamp->time.load()).count();
  }
  device.RequireUsable();
  int64_t nanoseconds = 0;
  device.Check(device.tables().timing.elapsed(device.handle(), first.marker->handle(),
                                              second.marker->handle(), &nanoseconds),
               "elapsed");
  return nanoseconds;
}

void* Event::Native() {
  const Ref<Marker> present = marker();
  if (!present) Fail(POLYDEV_INVALID_STATE, "the event has never been recorded");
  Device& device = present->device();
  RequireNativeStreams(device);
  device.RequireUsable();
  void* native = nullptr;
  device.Check(device.tables().interop.native_event(device.handle(), present->handle(), &native),
               "native_event");
  return native;
}

}  // namespace polydev::core
