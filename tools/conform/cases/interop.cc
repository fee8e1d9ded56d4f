// The vendor's own objects.
#include <thread>

#include "tools/conform/cases.h"
#include "tools/conform/streams.h"

namespace polydev::conform {
namespace {

void WithDevice(Subject& subject) {
  const Unit& unit = subject.unit();
  NEED(unit, interop);
  void* contexts[2] = {};
  for (void*& context : contexts) MUST(unit.interop, native_context, unit.handle, &context);
  if (contexts[0] != contexts[1]) Fail("the same context each time", "another", "native_context");

  std::vector<std::thread::id> callers;
  const polydev_host_function note = [](void* all) -> polydev_status {
    static_cast<std::vector<std::thread::id>*>(all)->push_back(std::this_thread::get_id());
    return POLYDEV_TIMED_OUT;
  };
  const polydev_status status = TRY(unit.interop, with_device, unit.handle, note, &callers);
  Expect(callers == std::vector{std::this_thread::get_id()}, "one call, on the caller's thread",
         std::to_string(callers.size()) + " calls, or another thread");
  Expect(status == POLYDEV_TIMED_OUT, "the function's result, POLYDEV_TIMED_OUT",
         "it returned " + Explain(status));
}

void WrappedStream(Subject& subject) {
  const Unit& unit = subject.unit();
  NEED(unit, interop);
  StreamHandle original = NewStream(unit);
  void* native = nullptr;
  StreamHandle wrapper = nullptr;
  MUST(unit.interop, native_stream, unit.handle, original, &native);
  MUST(unit.interop, wrap_stream, unit.handle, native, 0, &wrapper);
  const SlowDownload first(subject, unit, original);
  Finish(unit, wrapper);
  first.ExpectEnded("when the wrapper's later event has completed");
  MUST(unit.stream, stream_destroy, unit.handle, wrapper);
  const SlowDownload second(subject, unit, original);
  Finish(unit, original);
  second.ExpectEnded("on a stream whose wrapper is gone");
}

void WrappedEvent(Subject& subject) {
  const Unit& unit = subject.unit();
  NEED(unit, interop);
  StreamHandle stream = NewStream(unit);
  const SlowDownload download(subject, unit, stream);
  EventHandle original = Record(unit, stream);
  void* native = nullptr;
  MUST(unit.interop, native_event, unit.handle, original, &native);
  EventHandle wrappers[2] = {};
  for (EventHandle& wrapper : wrappers)
    MUST(unit.interop, wrap_event, unit.handle, native, 0, &wrapper);
  MUST(unit.stream, event_destroy, unit.handle, wrappers[0]);
  ExpectOutcome(WaitFor(unit, wrappers[1]), POLYDEV_OK, "the wrapper");
  download.ExpectEnded("when the wrapper has completed");
  MUST(unit.stream, event_destroy, unit.handle, wrappers[1]);
  ExpectOutcome(QueryEvent(unit, original), POLYDEV_OK, "an event whose wrappers are gone");
}

constexpr Case kCases[] = {
    {"interop.with_device", "with_device",
     "It calls the function on this thread, and returns its result.", WithDevice},
    {"interop.wrapped_stream", "wrap_stream",
     "A wrapper is the same stream, and a borrowed one outlives it.", WrappedStream},
    {"interop.wrapped_event", "wrap_event",
     "A wrapper is the same event, and a borrowed one outlives it.", WrappedEvent},
};

}  // namespace

std::span<const Case> InteropCases() { return kCases; }

}  // namespace polydev::conform
