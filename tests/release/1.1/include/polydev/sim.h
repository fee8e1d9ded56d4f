// The `sim` backend's own table, which polydev_device_vendor_table gives. It stands in for a
// vendor's driver API in tests of native work and wrapped streams, and shows what the device saw.
// Any thread may call its functions; they open nothing.
#ifndef POLYDEV_SIM_H_
#define POLYDEV_SIM_H_

#include <polydev/types.h>

#define POLYDEV_TABLE_SIM "sim.driver.v1"

typedef struct polydev_sim_table {
  uint32_t size;
  uint32_t ordinal;  // This device's number before any mask, for the functions below.

  // Returns how often a hook was called, by its name in POLYDEV_SIM_FAULTS; or the present number
  // of "allocations", "reservations", "pages", "streams", "events", "modules", "graphs" or
  // "pinned_bytes"; or the "violations": calls that broke a rule of the plugin ABI. An unknown name
  // gives -1.
  int64_t (*count)(uint32_t ordinal, const char* name);

  // Returns the device that is current on this thread, as it is during native work, or -1.
  int32_t (*current_device)(void);

  // Returns the hidden host memory behind a range, or NULL unless work could use that range.
  void* (*translate)(uint32_t ordinal, polydev_address address, uint64_t size);

  // Native streams. Destroying one waits for its work. Creating returns NULL on failure.
  void* (*stream_create)(uint32_t ordinal);
  void (*stream_destroy)(void* stream);
  int32_t (*stream_priority)(void* stream);
  polydev_status (*stream_enqueue)(void* stream, polydev_host_function function, void* data);
} polydev_sim_table;

#endif  // POLYDEV_SIM_H_
