// Where POLYDEV_VALIDATE and POLYDEV_TRACE see what streams do. Check Observing() before calling
// any of these that is not inline.
#ifndef POLYDEV_CORE_STREAM_OBSERVATION_H_
#define POLYDEV_CORE_STREAM_OBSERVATION_H_

#include <functional>
#include <memory>
#include <span>

#include "core/base/settings.h"
#include "core/stream/host_call.h"
#include "core/stream/operation.h"
#include "core/stream/queue.h"
#include "core/validate/validator.h"

namespace polydev::core {

struct Span;

// What they remember about some point of a stream.
struct Notes {
  Precedence precedence;
  std::shared_ptr<Span> span;
};

// Of the work submitted so far: to a stream, or to a device's streams or, if that is null, to all.
Notes NotesOf(const StreamId& stream);
Notes NotesOfAll(const Device* device);

// Calls `enqueue`, unless validation refuses the operation. `awaited` is given for a wait.
void ObserveOperation(const StreamId& stream, Queue& queue, const char* name,
                      std::span<const Access> accesses, const Notes* awaited,
                      const std::function<void()>& enqueue);
// Call it just before recording the event's marker.
Notes ObserveRecord(const StreamId& stream, Queue& queue);
// A call that first tells validation that the `earlier` work has been passed.
Ref<HostCall> ValidateHostCall(Ref<HostCall> call, Precedence earlier);
// The host has seen that work end.
void ObserveEnded(const Notes& notes);
void ObserveRelease(const StreamId& stream) noexcept;

void ObserveWaitOnHost(const Notes& notes, const Deadline& deadline,
                       const std::function<void()>& wait);

// Calls `wait`, which returns once the work of `notes()` has ended.
template <class GetNotes, class Wait>
void ObserveHostWait(const GetNotes& notes, const Deadline& deadline, const Wait& wait) {
  if (Observing()) {
    ObserveWaitOnHost(notes(), deadline, wait);
  } else {
    wait();
  }
}

inline Extent ToExtent(const Range& range) {
  const bool host = range.device == nullptr || range.device->host_accessible();
  return {host ? nullptr : range.device, range.address, range.address + range.size};
}

// For memory that Polydev allocates, and for all that it stops holding.
inline void ObserveAllocation(const Range& range) noexcept {
  if (Validating() && range.size != 0) Validator::Get().Allocated(ToExtent(range));
}
inline void ObserveFree(const Range& range) noexcept {
  if (Validating() && range.size != 0) Validator::Get().Freed(ToExtent(range));
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_OBSERVATION_H_
