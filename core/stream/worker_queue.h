// The fallback for a device without native streams: a thread that calls its hooks in order.
#ifndef POLYDEV_CORE_STREAM_WORKER_QUEUE_H_
#define POLYDEV_CORE_STREAM_WORKER_QUEUE_H_

#include <cstdint>

#include "core/stream/queue.h"

namespace polydev::core {

// The thread starts with the first operation, and ends when the queue is closed and empty.
Ref<Queue> MakeWorkerQueue(Device& device, int32_t priority);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_WORKER_QUEUE_H_
