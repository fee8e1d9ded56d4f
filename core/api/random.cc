#include <polydev/random.h>
#include <cstring>
#include "core/api/arguments.h"
#include "core/api/call.h"
#include "core/kernel/arguments.h"
#include "core/random/draw.h"
#include "core/random/generator.h"

using namespace polydev::core;

polydev_status polydev_random_seed(polydev_device* device, uint64_t seed) {
  return Call(__func__, [&] { SetRandomState(DeviceOrCurrent(device), {.seed = seed}); });
}

polydev_status polydev_random_seed_all(uint64_t seed) {
  return Call(__func__, [&] { SeedAll(seed); });
}

polydev_status polydev_random_get_position(polydev_device* device, uint64_t* seed,
                                           uint64_t* offset) {
  return Call(
      __func__,
      [&] {
        NotNull(seed, "seed");
        NotNull(offset, "offset");
        const RandomState state = GetRandomState(DeviceOrCurrent(device));
        if (state.capture != 0)
          Fail(POLYDEV_INVALID_STATE,
               "in a capture each replay has a position of its own; use polydev_random_get_state");
        *seed = state.seed;
        *offset = state.offset;
      },
      seed, offset);
}

polydev_status polydev_random_set_position(polydev_device* device, uint64_t seed, uint64_t offset) {
  return Call(__func__,
              [&] { SetRandomState(DeviceOrCurrent(device), {.seed = seed, .offset = offset}); });
}

polydev_status polydev_random_get_state(polydev_device* device, void* state, uint64_t capacity,
                                        uint64_t* size) {
  return Call(
      __func__,
      [&] {
        NotNull(size, "size");
        if (capacity < RandomState::kSavedSize)
          Fail(POLYDEV_INVALID_ARGUMENT, "`capacity` is ", capacity,
               "; give POLYDEV_MAX_RANDOM_STATE bytes");
        std::memcpy(NotNull(state, "state"), GetRandomState(DeviceOrCurrent(device)).Save().data(),
                    RandomState::kSavedSize);
        *size = RandomState::kSavedSize;
      },
      size);
}

polydev_status polydev_random_set_state(polydev_device* device, const void* state, uint64_t size) {
  return Call(__func__, [&] {
    SetRandomState(DeviceOrCurrent(device),
                   RandomState::Read(Array(static_cast<const std::byte*>(state), size, "state")));
  });
}

polydev_status polydev_random_reserve(polydev_stream* stream, uint64_t blocks,
                                      polydev_random_range* range) {
  return Call(__func__, [&] {
    WriteInfo(range, "range", [&] {
      const Reservation taken = ReserveBlocks(StreamOrCurrent(stream), blocks);
      return polydev_random_range{.seed = taken.seed,
                                  .offset = taken.offset,
                                  .origin = taken.origin ? taken.origin->range().address : 0};
    });
  });
}

polydev_status polydev_random_fill(polydev_stream* stream, polydev_pointer destination,
                                   uint64_t count, uint32_t kind, double a, double b,
                                   uint32_t flags) {
  return Call(__func__, [&] {
    CheckFlags(flags);
    if (Validating()) CheckHandles(destination.buffer);
    Draw(FromHandle(stream), ToPointer(destination), count, kind, a, b);
  });
}
