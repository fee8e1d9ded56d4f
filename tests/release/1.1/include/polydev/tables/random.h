// Random numbers on the device. Without this table, or for a kind that it lacks, the core generates
// them on the host and copies them.
#ifndef POLYDEV_TABLES_RANDOM_H_
#define POLYDEV_TABLES_RANDOM_H_

#include <polydev/philox.h>
#include <polydev/plugin.h>

#define POLYDEV_TABLE_RANDOM "polydev.random.v1"

// The arguments of polydev_draw_block, for the first block.
typedef struct polydev_draw {
  uint32_t size;
  uint32_t kind;  // POLYDEV_DRAW_*
  uint64_t seed;
  uint64_t offset;
  // If it is not 0: two uint64_t on the device, to be read when the work runs. The first replaces
  // `seed`, and the second is added to `offset`. That is how a graph's replays get fresh values.
  polydev_address origin;
  uint64_t shift;
  uint64_t scale;
  uint64_t most;
} polydev_draw;

typedef struct polydev_random_table {
  uint32_t size;
  uint32_t kinds;  // `1 << kind` for each that `draw` takes.

  // Writes `count` values, as polydev/philox.h defines them, at an address that is a multiple of
  // their width. Bits and uniform values must be exact; normal ones may differ by rounding.
  polydev_status (*draw)(polydev_plugin_device* device, polydev_plugin_stream* stream,
                         polydev_address address, uint64_t count, const polydev_draw* draw,
                         uint32_t flags);
} polydev_random_table;

#endif  // POLYDEV_TABLES_RANDOM_H_
