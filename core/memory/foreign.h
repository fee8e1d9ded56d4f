// Buffers of memory that others own.
#ifndef POLYDEV_CORE_MEMORY_FOREIGN_H_
#define POLYDEV_CORE_MEMORY_FOREIGN_H_

#include "core/memory/buffer.h"
#include "core/stream/executor/host_call.h"

namespace polydev::core {

// `owner` is released when the buffer and the work that uses it have ended.
Ref<Buffer> WrapMemory(Device& device, uint64_t address, uint64_t bytes, CallbackData owner);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_FOREIGN_H_
