// The driver's view of a device's memory. Without this table the core reports its own counts.
#ifndef POLYDEV_TABLES_MEMORY_INFO_H_
#define POLYDEV_TABLES_MEMORY_INFO_H_

#include <polydev/plugin.h>

#define POLYDEV_TABLE_MEMORY_INFO "polydev.memory_info.v1"

typedef struct polydev_memory_info_table {
  uint32_t size;
  uint32_t reserved;

  // Gives the bytes that could be allocated now, other processes' use considered, and the total.
  polydev_status (*query)(polydev_plugin_device* device, uint64_t* free_bytes,
                          uint64_t* total_bytes);
} polydev_memory_info_table;

#endif  // POLYDEV_TABLES_MEMORY_INFO_H_
