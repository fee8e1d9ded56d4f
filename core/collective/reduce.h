// Element types, and their reductions on the host.
#ifndef POLYDEV_CORE_COLLECTIVE_REDUCE_H_
#define POLYDEV_CORE_COLLECTIVE_REDUCE_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace polydev::core {

uint32_t WidthOf(uint32_t type);
// These three take any number.
const char* TypeName(uint32_t type);
const char* ReductionName(uint32_t reduction);
bool CanReduce(uint32_t type, uint32_t reduction);

// Combines `count` elements of each input, in the inputs' order. The output may be one of them.
using Reducer = void (*)(std::byte* output, std::span<const std::byte* const> inputs, size_t count);
// With the widest vectors that the processor has.
Reducer ReducerFor(uint32_t type, uint32_t reduction);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_REDUCE_H_
