// Filling memory with a pattern. Without this table the core copies the pattern from the host.
#ifndef POLYDEV_TABLES_FILL_H_
#define POLYDEV_TABLES_FILL_H_

#include <polydev/plugin.h>

#define POLYDEV_TABLE_FILL "polydev.fill.v1"

typedef struct polydev_fill_table {
  uint32_t size;
  // The pattern sizes that `fill` takes, of 1, 2, 4, 8 and 16, or-ed together. The core handles
  // the others.
  uint32_t pattern_sizes;

  // Repeats `pattern` over `size` bytes. `address` and `size` are multiples of `pattern_size`.
  polydev_status (*fill)(polydev_plugin_device* device, polydev_plugin_stream* stream,
                         polydev_address address, uint64_t size, const void* pattern,
                         uint32_t pattern_size, uint32_t flags);
} polydev_fill_table;

#endif  // POLYDEV_TABLES_FILL_H_
