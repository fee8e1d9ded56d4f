// Time between events, by the device's clock. Needs the stream table. Without this table the core
// reads the host's clock in stream order.
#ifndef POLYDEV_TABLES_TIMING_H_
#define POLYDEV_TABLES_TIMING_H_

#include <polydev/plugin.h>

#define POLYDEV_TABLE_TIMING "polydev.timing.v1"

typedef struct polydev_timing_table {
  uint32_t size;
  uint32_t reserved;

  // Gives the time from `start` to `end`, which is negative if `end` came first. Both were
  // recorded on this device with POLYDEV_RECORD_TIMED, and have completed.
  polydev_status (*elapsed)(polydev_plugin_device* device, polydev_plugin_event* start,
                            polydev_plugin_event* end, int64_t* nanoseconds);
} polydev_timing_table;

#endif  // POLYDEV_TABLES_TIMING_H_
