// Tells POLYDEV_VALIDATE and POLYDEV_TRACE what happens outside streams: waits on the host, and
// memory that comes and goes. Queued work reaches them through observed_sink.h. Each of these
// functions does nothing while both are off.
#ifndef POLYDEV_CORE_STREAM_OBSERVATION_OBSERVATION_H_
#define POLYDEV_CORE_STREAM_OBSERVATION_OBSERVATION_H_

#include <functional>

#include "core/base/settings.h"
#include "core/base/wait.h"
#include "core/stream/queue/operation.h"
#include "core/validate/validator.h"

namespace polydev::core {

// For validation, the work that has been queued so far: on a stream, on all streams of a device, or
// on all streams if the device is null.
inline Precedence WorkOn(const StreamId& stream) {
  return Validating() ? Validator::Get().Snapshot(stream) : nullptr;
}
inline Precedence WorkOn(const Device* device) {
  return Validating() ? Validator::Get().SnapshotAll(device) : nullptr;
}

namespace observation_internal {
void Ended(const Precedence& work);
void WaitOnHost(const Precedence& work, const Deadline& deadline,
                const std::function<void()>& wait);
}  // namespace observation_internal

// The host has seen `work` end.
inline void ObserveEnded(const Precedence& work) {
  if (Observing()) [[unlikely]]
    observation_internal::Ended(work);
}

// Calls `wait`, which returns once `work` has ended.
template <class Wait>
void ObserveWaitOnHost(const Precedence& work, const Deadline& deadline, const Wait& wait) {
  if (Observing()) {
    observation_internal::WaitOnHost(work, deadline, wait);
  } else {
    wait();
  }
}

void ObserveRelease(const StreamId& stream) noexcept;

inline Extent ToExtent(const MemoryRange& range) {
  const bool host = range.device == nullptr || range.device->host_accessible();
  return {host ? nullptr : range.device, range.address, range.address + range.size};
}

// Call the first for memory that Polydev allocates, and the second for all that it stops holding.
inline void ObserveAllocation(const MemoryRange& range) noexcept {
  if (Validating() && range.size != 0) Validator::Get().Allocated(ToExtent(range));
}
inline void ObserveFree(const MemoryRange& range) noexcept {
  if (Validating() && range.size != 0) Validator::Get().Freed(ToExtent(range));
}

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_OBSERVATION_OBSERVATION_H_
