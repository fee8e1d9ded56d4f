// Random numbers on the host, with vector code where the processor has it.
#ifndef POLYDEV_CORE_RANDOM_GENERATE_H_
#define POLYDEV_CORE_RANDOM_GENERATE_H_

#include <polydev/tables/random.h>
#include <cstddef>

namespace polydev::core {

// Writes `count` values. The draw's `origin` must be 0.
void Generate(const polydev_draw& draw, std::byte* values, uint64_t count);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_RANDOM_GENERATE_H_
