// A queue that is a plugin's stream. What only the host can do, it does on the submitting thread.
#ifndef POLYDEV_CORE_STREAM_NATIVE_QUEUE_H_
#define POLYDEV_CORE_STREAM_NATIVE_QUEUE_H_

#include <cstdint>

#include "core/stream/queue.h"

namespace polydev::core {

Ref<Queue> MakeNativeQueue(Device& device, int32_t priority);

// `flags` are POLYDEV_WRAP_*.
Ref<Queue> WrapNativeQueue(Device& device, void* native, uint32_t flags);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_NATIVE_QUEUE_H_
