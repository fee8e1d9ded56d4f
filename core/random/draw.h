// Filling memory with random numbers.
#ifndef POLYDEV_CORE_RANDOM_DRAW_H_
#define POLYDEV_CORE_RANDOM_DRAW_H_

#include "core/memory/buffer.h"
#include "core/stream/stream.h"

namespace polydev::core {

// See polydev_random_fill. A null stream is the current one of the memory's device.
void Draw(Stream* stream, Pointer destination, uint64_t count, uint32_t kind, double a, double b);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_RANDOM_DRAW_H_
