// Messages between hosts, over which the core runs its own collectives. It is a plugin-wide table,
// of the plugin named `gloo`. Calls for one mesh come from one thread at a time, and only `connect`
// blocks.
//
// Only that plugin has it, so it is not final: this header is not installed, and may change.
#ifndef POLYDEV_TABLES_TRANSPORT_H_
#define POLYDEV_TABLES_TRANSPORT_H_

#include <polydev/collective_types.h>
#include <polydev/plugin.h>

#define POLYDEV_TABLE_TRANSPORT "polydev.transport.v1"

typedef struct polydev_plugin_mesh polydev_plugin_mesh;

// `send`, `receive` and `flush` give POLYDEV_NOT_READY if they would have to wait, and
// POLYDEV_UNAVAILABLE if that is in vain, since the peer is gone.
typedef struct polydev_transport_table {
  uint32_t size;
  uint32_t reserved;

  // Connects every pair of ranks, for messages of at most `largest` bytes.
  polydev_status (*connect)(polydev_plugin_context* context, const polydev_bootstrap* bootstrap,
                            uint64_t largest, polydev_plugin_mesh** mesh);
  polydev_status (*close)(polydev_plugin_mesh* mesh);

  // Takes a copy of the message. A peer gets its messages in order.
  polydev_status (*send)(polydev_plugin_mesh* mesh, uint32_t peer, const void* message,
                         uint64_t size);
  // Gives the peer's oldest message, aligned to 16. It stays until it is dropped.
  polydev_status (*receive)(polydev_plugin_mesh* mesh, uint32_t peer, const void** message);
  polydev_status (*drop)(polydev_plugin_mesh* mesh, uint32_t peer);
  // Succeeds once what was sent to the peer would arrive even if this process ended.
  polydev_status (*flush)(polydev_plugin_mesh* mesh, uint32_t peer);
} polydev_transport_table;

#endif  // POLYDEV_TABLES_TRANSPORT_H_
