// Each device's generator, and its stand-in during a capture. See polydev/random.h.
#ifndef POLYDEV_CORE_RANDOM_GENERATOR_H_
#define POLYDEV_CORE_RANDOM_GENERATOR_H_

#include "core/memory/buffer.h"
#include "core/random/state.h"
#include "core/stream/stream.h"

namespace polydev::core {

RandomState GetRandomState(Device& device);
void SetRandomState(Device& device, const RandomState& state);
void SeedAll(uint64_t seed);

// Blocks of a generator that one draw has for itself.
struct Reservation {
  uint64_t seed;
  uint64_t offset;
  Ref<Buffer> origin;  // As in polydev_random_range.
};
// Advances the generator of the stream's device, or its stand-in if the stream captures.
Reservation ReserveBlocks(Stream& stream, uint64_t blocks);
// Takes back a reservation outside a capture, so that repeating a refused draw gives its values.
void ReturnBlocks(const Device& device, const Reservation& reservation, uint64_t blocks);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_RANDOM_GENERATOR_H_
