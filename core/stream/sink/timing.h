// Fences that know when they were reached: by the device's clock, or else by the host's.
#ifndef POLYDEV_CORE_STREAM_SINK_TIMING_H_
#define POLYDEV_CORE_STREAM_SINK_TIMING_H_

#include <chrono>
#include <optional>

#include "core/stream/fence/fence.h"

namespace polydev::core {

class StreamQueue;

Ref<Fence> RecordTimedFence(StreamQueue& queue);

// Both take timed fences that are done and have not failed.

// Returns nothing if the device's clock has timed the fence.
std::optional<Clock::time_point> HostTimeOf(const Fence& fence);
// The fences are of one device.
std::chrono::nanoseconds TimeBetween(const Fence& start, const Fence& end);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_SINK_TIMING_H_
