#include <algorithm>
#include <utility>

#include "backends/sim/hooks.h"

namespace polydev::backend::sim {
namespace {

Stream& StreamOf(polydev_plugin_stream* handle) { return *StreamHandle::Of(handle).stream; }

polydev_status CreateStream(polydev_plugin_device* handle, const polydev_plugin_stream_desc* desc,
                            polydev_plugin_stream** stream) {
  return RunHook(handle, Hook::stream_create, [&](Device& device) {
    device.RequireNotLost();
    *stream = StreamHandle::Make(new Stream(device, desc->priority), true);
  });
}

polydev_status DestroyStream(polydev_plugin_device* handle, polydev_plugin_stream* stream) {
  return RunHook(handle, Hook::stream_destroy, [&](Device& device) {
    const StreamHandle& doomed = StreamHandle::Of(stream);
    if (doomed.owned && !doomed.owned->idle())
      device.Violation("a stream was destroyed with work queued");
    delete &doomed;
  });
}

polydev_status QueryStream(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                           polydev_status* outcome) {
  return RunHook(handle, Hook::stream_query, [&](Device&) {
    *outcome = Guard([&]() -> polydev_status {
      return StreamOf(stream).Query() ? POLYDEV_OK : POLYDEV_NOT_READY;
    });
  });
}

polydev_status ResumeStream(polydev_plugin_device* handle, polydev_plugin_stream* stream) {
  return RunHook(handle, Hook::stream_resume, [&](Device&) { StreamOf(stream).Resume(); });
}

polydev_status QueueWait(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                         polydev_plugin_event* event) {
  return RunHook(handle, Hook::stream_wait_event,
                 [&](Device&) { StreamOf(stream).EnqueueWait(EventHandle::Of(event).event); });
}

polydev_status QueueOrderWait(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                              polydev_plugin_event* event) {
  return RunHook(handle, Hook::stream_wait_order,
                 [&](Device&) { StreamOf(stream).EnqueueOrderWait(EventHandle::Of(event).event); });
}

polydev_status RecordEvent(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                           uint32_t flags, polydev_plugin_event** event) {
  return RunHook(handle, Hook::event_record, [&](Device& device) {
    CheckFlags(flags, POLYDEV_RECORD_TIMED);
    *event = EventHandle::Make(device, {.event = StreamOf(stream).Record(), .timed = flags != 0});
  });
}

polydev_status DestroyEvent(polydev_plugin_device* handle, polydev_plugin_event* event) {
  return RunHook(handle, Hook::event_destroy, [&](Device& device) {
    const EventHandle& doomed = EventHandle::Of(event);
    if (!doomed.borrowed && !doomed.event->captured &&
        (!doomed.event->Wait({}) || doomed.event->queued_waits != 0)) {
      device.Violation("an event was destroyed while queued work uses it");
    }
    delete &doomed;
    --device.census().events;
  });
}

polydev_status Outcome(Device& device, polydev_plugin_event* handle, uint64_t timeout_ns) {
  constexpr uint64_t kLongestWait = 1'000'000'000;
  Event& event = *EventHandle::Of(handle).event;
  if (event.captured) device.Violation("an event of a capture was queried");
  if (!event.Wait(std::chrono::nanoseconds(std::min(timeout_ns, kLongestWait))))
    return POLYDEV_NOT_READY;
  const std::optional<Failure>& failure = event.failure();
  return failure ? failure->Report() : POLYDEV_OK;
}

polydev_status QueryEvent(polydev_plugin_device* handle, polydev_plugin_event* event,
                          polydev_status* outcome) {
  return RunHook(handle, Hook::event_query,
                 [&](Device& device) { *outcome = Outcome(device, event, 0); });
}

polydev_status WaitForEvent(polydev_plugin_device* handle, polydev_plugin_event* event,
                            uint64_t timeout_ns, polydev_status* outcome) {
  return RunHook(handle, Hook::event_wait,
                 [&](Device& device) { *outcome = Outcome(device, event, timeout_ns); });
}

polydev_status Elapsed(polydev_plugin_device* handle, polydev_plugin_event* start,
                       polydev_plugin_event* end, int64_t* nanoseconds) {
  return RunHook(handle, Hook::elapsed, [&](Device& device) {
    const auto time = [&](polydev_plugin_event* event) {
      const EventHandle& known = EventHandle::Of(event);
      if (!known.timed || !known.event->Wait({}))
        device.Violation("an untimed or pending event was asked for its time");
      return known.event->time();
    };
    *nanoseconds = std::chrono::nanoseconds(time(end) - time(start)).count();
  });
}

polydev_status QueueCall(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                         polydev_host_function function, void* data, uint32_t flags) {
  return RunHook(handle, Hook::host_function, [&](Device&) {
    CheckFlags(flags);
    StreamOf(stream).EnqueueCall(function, data);
  });
}

}  // namespace

polydev_plugin_stream* StreamHandle::Make(Stream* stream, bool owned) {
  return reinterpret_cast<polydev_plugin_stream*>(
      new StreamHandle{stream, std::unique_ptr<Stream>(owned ? stream : nullptr)});
}

polydev_plugin_event* EventHandle::Make(Device& device, EventHandle value) {
  auto* handle = new EventHandle(std::move(value));
  ++device.census().events;
  return reinterpret_cast<polydev_plugin_event*>(handle);
}

void Submit(Device& device, polydev_plugin_stream* stream, Hook hook, Work work) {
  const Fault fault = device.Enter(hook);
  Work guarded = [&device, hook, fault, work = std::move(work)] {
    device.Suffer(hook, fault);
    TouchMemory(work);
  };
  if (stream != nullptr) {
    StreamOf(stream).Enqueue(std::move(guarded));
    return;
  }
  device.Delay(0, device.NextBlockingStep());
  device.RequireNotLost();
  guarded();
}

const polydev_stream_table kStreamTable = {
    .size = sizeof kStreamTable,
    .stream_create = CreateStream,
    .stream_destroy = DestroyStream,
    .stream_query = QueryStream,
    .stream_resume = ResumeStream,
    .stream_wait_event = QueueWait,
    .event_record = RecordEvent,
    .event_destroy = DestroyEvent,
    .event_query = QueryEvent,
    .event_wait = WaitForEvent,
    .stream_wait_order = QueueOrderWait,
};
const polydev_timing_table kTimingTable = {.size = sizeof kTimingTable, .elapsed = Elapsed};
const polydev_host_function_table kHostFunctionTable = {.size = sizeof kHostFunctionTable,
                                                        .call = QueueCall};

}  // namespace polydev::backend::sim
