// Addresses apart from the memory behind them, with which the core moves free pages to where they
// are needed. Without this table the core caches whole allocations.
//
// A page is mapped at one address at a time, and loses its contents when it is unmapped. Work may
// use a range that spans several pages, if all are mapped and accessible. A hook that fails has
// changed nothing, and may be called again. Exhaustion, be it of memory, addresses or mappings, is
// POLYDEV_OUT_OF_MEMORY.
#ifndef POLYDEV_TABLES_VIRTUAL_MEMORY_H_
#define POLYDEV_TABLES_VIRTUAL_MEMORY_H_

#include <polydev/plugin.h>

#define POLYDEV_TABLE_VIRTUAL_MEMORY "polydev.virtual_memory.v1"

// The plugin gives this its meaning, and it may be NULL.
typedef struct polydev_plugin_page polydev_plugin_page;

// Flags of polydev_virtual_memory_table.
enum {
  // The core uses the table only if POLYDEV_ALLOCATOR says virtual_memory=on.
  POLYDEV_VIRTUAL_MEMORY_OPT_IN = 1
};

typedef struct polydev_virtual_memory_table {
  uint32_t size;
  uint32_t flags;

  // Gives the size of every page: a power of two, and no less than the device's alignment or 4096.
  // The core handles pages one by one, so give about 2 MiB even if the driver has smaller ones.
  polydev_status (*page_size)(polydev_plugin_device* device, uint64_t* size);

  // Reserves addresses, which take no memory. `size` and the address are multiples of the page
  // size.
  polydev_status (*reserve)(polydev_plugin_device* device, uint64_t size, polydev_address* address);
  // Gives up a whole reservation, in which nothing is mapped.
  polydev_status (*unreserve)(polydev_plugin_device* device, polydev_address address,
                              uint64_t size);

  // Takes one page of the device's memory, and returns one that is not mapped.
  polydev_status (*page_create)(polydev_plugin_device* device, polydev_plugin_page** page);
  polydev_status (*page_release)(polydev_plugin_device* device, polydev_plugin_page* page);

  // Maps a page at an unused page of any of the device's reservations.
  polydev_status (*map)(polydev_plugin_device* device, polydev_address address,
                        polydev_plugin_page* page);
  // Lets `accessor` read and write whole mapped pages of one reservation until they are unmapped,
  // and leaves other devices' access as it is. `accessor` is `device` itself, or a peer for which
  // `enable_access(accessor, device)` has succeeded. It may have this access already.
  polydev_status (*set_access)(polydev_plugin_device* device, polydev_address address,
                               uint64_t size, polydev_plugin_device* accessor);
  // Undoes one `map`, and need not wait: no queued work uses the page, though some may use others.
  polydev_status (*unmap)(polydev_plugin_device* device, polydev_address address,
                          polydev_plugin_page* page);
} polydev_virtual_memory_table;

#endif  // POLYDEV_TABLES_VIRTUAL_MEMORY_H_
