#include "core/stream/event.h"

#include <utility>

#include "core/stream/device_queues.h"
#include "core/stream/native_marker.h"

namespace polydev::core {

Ref<Event> Event::Wrap(Device& device, void* native, uint32_t flags) {
  RequireNativeStreams(device);
  device.RequireUsable();
  auto event = MakeRef<Event>(false);
  const auto wrap = [&] { return NativeMarker::Wrap(device, native, flags); };
  // One that we own may be destroyed only when it has completed.
  event->record_.point.marker =
      (flags & POLYDEV_WRAP_OWNED) != 0 ? DeviceQueues::Of(device).AddMarker(wrap) : wrap();
  if (Observing()) event->record_.notes = NotesOfAll(nullptr);  // It may come after anything.
  return event;
}

Ref<Event> Event::At(Recorded record) {
  auto event = MakeRef<Event>(false);
  event->record_ = std::move(record);
  return event;
}

void Event::Record(Stream& stream) {
  Recorded record = stream.Record(timed_);
  const std::lock_guard guard(lock_);
  std::swap(record_, record);
}

Recorded Event::Snapshot() {
  const std::lock_guard guard(lock_);
  return record_;
}

void Event::Synchronize(const Deadline& deadline) {
  const Recorded record = Snapshot();
  Marker* awaited = record.point.marker.get();
  if (awaited == nullptr) return;
  RefuseIfCaptured(*awaited);
  Capture::CheckModes(awaited->device());
  ObserveHostWait([&] { return record.notes; }, deadline,
                  [&] {
                    if (!awaited->Wait(deadline)) {
                      awaited->device().Fail(POLYDEV_TIMED_OUT, "an event did not complete within ",
                                             deadline.Describe(), "; it can be waited for again");
                    }
                  });
  awaited->ThrowFailure();
}

Recorded Event::TimedSnapshot(const char* which) {
  if (!timed_)
    Fail(POLYDEV_INVALID_ARGUMENT, "the ", which,
         " event was created without POLYDEV_EVENT_TIMING, which Python calls enable_timing");
  Recorded record = Snapshot();
  if (!record.point.marker)
    Fail(POLYDEV_INVALID_STATE, "the ", which, " event has never been recorded");
  RefuseIfCaptured(*record.point.marker);
  return record;
}

std::optional<int64_t> Event::Elapsed(Event& start, Event& end) {
  const std::array records = {start.TimedSnapshot("start"), end.TimedSnapshot("end")};
  const Device& first = records[0].point.marker->device();
  const Device& second = records[1].point.marker->device();
  if (&first != &second) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the events were recorded on ", first.Label(), " and on ",
         second.Label(), ", whose clocks cannot be compared");
  }
  for (const Recorded& record : records) {
    if (!record.point.marker->Done()) return std::nullopt;
    if (Observing()) ObserveEnded(record.notes);
    record.point.marker->ThrowFailure();
  }
  return records[1].point.Since(records[0].point).count();
}

void* Event::Native() {
  const Ref<Marker> present = Snapshot().point.marker;
  if (!present) Fail(POLYDEV_INVALID_STATE, "the event has never been recorded");
  if (present->handle() == nullptr || (present->capture() != nullptr && present->Done()))
    RefuseIfCaptured(*present);
  Device& device = present->device();
  RequireNativeStreams(device);
  device.RequireUsable();
  void* native = nullptr;
  device.Check(device.tables().interop.native_event(device.handle(), present->handle(), &native),
               "native_event");
  return native;
}

}  // namespace polydev::core
