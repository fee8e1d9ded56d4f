// Random numbers. See polydev.h for the common rules, and philox.h for the values.
//
// Each device has a generator: a seed, at first 0, and the offset of its next unused block. A call
// moves it at once, so the order of calls decides the values, whichever streams they name.
//
// During a capture, the calls that belong to it act on the graph instead, and each replay has the
// effect that they would have had then. A call without a stream belongs to a capture on its device
// if the thread's current stream is in it, or else if the thread began it.
#ifndef POLYDEV_RANDOM_H_
#define POLYDEV_RANDOM_H_

#include <polydev/memory.h>
#include <polydev/philox.h>

// Both also set the offset to 0, and open no device. The second holds for devices that have not
// been found yet too, and cannot be captured.
POLYDEV_EXPORT polydev_status polydev_random_seed(polydev_device* device, uint64_t seed);
POLYDEV_EXPORT polydev_status polydev_random_seed_all(uint64_t seed);

// Get and set a generator's two numbers, for a framework that saves them in a format of its own. A
// capture's offset is relative, so getting it is POLYDEV_INVALID_STATE.
POLYDEV_EXPORT polydev_status polydev_random_get_position(polydev_device* device, uint64_t* seed,
                                                          uint64_t* offset);
POLYDEV_EXPORT polydev_status polydev_random_set_position(polydev_device* device, uint64_t seed,
                                                          uint64_t offset);

// No release's state is larger.
enum { POLYDEV_MAX_RANDOM_STATE = 256 };

// Writes the generator's state, which any device, process and later release accepts, and gives its
// size. One that a capture gives is relative to each replay, and then only that capture accepts it.
POLYDEV_EXPORT polydev_status polydev_random_get_state(polydev_device* device, void* state,
                                                       uint64_t capacity, uint64_t* size);
POLYDEV_EXPORT polydev_status polydev_random_set_state(polydev_device* device, const void* state,
                                                       uint64_t size);

typedef struct polydev_random_range {
  uint32_t size;
  uint32_t reserved;
  uint64_t seed;
  uint64_t offset;
  // 0, or in a capture the address of two uint64_t on the device, which are written before each
  // replay. A kernel must then read its seed from the first, and add the second to `offset`.
  polydev_address origin;
} polydev_random_range;

// Takes `blocks` blocks for a kernel of the caller's on `stream`. No draw uses a counter whose last
// two words are not 0, so those of these blocks are the caller's too. Set `range->size` first.
POLYDEV_EXPORT polydev_status polydev_random_reserve(polydev_stream* stream, uint64_t blocks,
                                                     polydev_random_range* range);

// Queues a draw of `count` values of a kind, POLYDEV_DRAW_*, into memory of the stream's device or
// of the host, aligned to their width. Uniform values lie in [a, b), normal ones have the mean `a`
// and the standard deviation `b`, and bits ignore both. It takes whole blocks.
POLYDEV_EXPORT polydev_status polydev_random_fill(polydev_stream* stream,
                                                  polydev_pointer destination, uint64_t count,
                                                  uint32_t kind, double a, double b,
                                                  uint32_t flags);

#endif  // POLYDEV_RANDOM_H_
