// Filling memory with a pattern.
#ifndef POLYDEV_CORE_MEMORY_FILL_H_
#define POLYDEV_CORE_MEMORY_FILL_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/memory/buffer.h"
#include "core/stream/stream.h"

namespace polydev::core {

// See polydev_fill. A null stream is the current one of the memory's device.
void Fill(Stream* stream, Pointer destination, uint64_t bytes, std::span<const std::byte> pattern);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_FILL_H_
