// Copies between any two memories, by the most direct route that the plugins offer.
#ifndef POLYDEV_CORE_MEMORY_COPY_H_
#define POLYDEV_CORE_MEMORY_COPY_H_

#include <cstdint>

#include "core/memory/buffer.h"
#include "core/stream/stream.h"

namespace polydev::core {

// See polydev_copy. A null stream is the current one of the device concerned.
void Copy(Stream* stream, Pointer destination, Pointer source, uint64_t bytes, bool read_now);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_COPY_H_
