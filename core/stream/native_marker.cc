#include "core/stream/native_marker.h"

namespace polydev::core {

template <class Hook>
Ref<Marker> NativeMarker::Make(Device& device, const char* name, const Hook& hook) {
  auto marker = Ref<NativeMarker>::Adopt(new NativeMarker(device));
  polydev_plugin_event* event = nullptr;
  device.Check(hook(&event), name);
  if (event == nullptr) device.Fail(POLYDEV_FAILED, "the hook ", name, " gave a NULL event");
  marker->set_handle(event);
  return marker;
}

Ref<Marker> NativeMarker::Record(Device& device, polydev_plugin_stream* stream, uint32_t flags) {
  return Make(device, "event_record", [&](polydev_plugin_event** event) {
    return device.tables().stream.event_record(device.handle(), stream, flags, event);
  });
}

Ref<Marker> NativeMarker::Wrap(Device& device, void* native, uint32_t flags) {
  return Make(device, "wrap_event", [&](polydev_plugin_event** event) {
    return device.tables().interop.wrap_event(device.Open(), native, flags, event);
  });
}

NativeMarker::~NativeMarker() {
  if (handle() == nullptr) return;
  device().CleanUp("event_destroy", [this](polydev_plugin_device* owner) {
    return device().tables().stream.event_destroy(owner, handle());
  });
}

bool NativeMarker::Done() {
  device().RequireCallable();
  if (done_.load(std::memory_order_acquire)) return true;
  polydev_status outcome = POLYDEV_NOT_READY;
  const polydev_status status =
      device().tables().stream.event_query(device().handle(), handle(), &outcome);
  return (status != POLYDEV_OK || outcome != POLYDEV_NOT_READY) &&
         Settle(status, "event_query", outcome);
}

bool NativeMarker::Wait(const Deadline& deadline) {
  if (Done()) return true;
  for (Backoff backoff;; backoff.Pause()) {
    const auto sleep = static_cast<uint64_t>(deadline.NextSleep().count());
    polydev_status outcome = POLYDEV_NOT_READY;
    const polydev_status status =
        device().tables().stream.event_wait(device().handle(), handle(), sleep, &outcome);
    if (Settle(status, "event_wait", outcome)) return true;
    if (sleep == 0) return false;
  }
}

[[gnu::noinline]] bool NativeMarker::Settle(polydev_status status, const char* hook,
                                            polydev_status outcome) {
  outcome = CheckQuery(device(), status, hook, outcome);
  if (outcome == POLYDEV_NOT_READY) return false;
  if (outcome != POLYDEV_OK) SetFailure(device().Failure(outcome, "queued work"));
  done_.store(true, std::memory_order_release);
  return true;
}

polydev_status CheckQuery(Device& device, polydev_status status, const char* hook,
                          polydev_status outcome) {
  if (status == POLYDEV_DEVICE_LOST) return status;  // No work runs on it any more.
  device.Check(status, hook);
  return outcome;
}

}  // namespace polydev::core
