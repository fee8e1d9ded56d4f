// The driver's own capture, which also takes what a framework launches on the native stream. Needs
// the stream and host_function tables. Without this table the core records and replays.
//
// A stream that captures runs nothing: its work, host functions and event records become a graph.
// Another stream of the device joins by waiting for such an event. Until the capture ends, the core
//  - queries none of those streams or events, and has them wait for no other event;
//  - calls none of the device's hooks that free or unmap, but `stream_destroy` and `event_destroy`.
// It may call any other hook meanwhile, from any thread, and that must not harm the capture. It
// destroys the captured events afterwards, without asking whether they have completed.
#ifndef POLYDEV_TABLES_GRAPH_H_
#define POLYDEV_TABLES_GRAPH_H_

#include <polydev/plugin.h>

#define POLYDEV_TABLE_GRAPH "polydev.graph.v1"

typedef struct polydev_plugin_graph polydev_plugin_graph;

enum {
  // The driver cannot be asked about a stream's earlier events while it captures. So the core waits
  // for that stream's work before it begins or joins a capture.
  POLYDEV_GRAPH_IDLE_FIRST = 1
};

typedef struct polydev_graph_table {
  uint32_t size;
  uint32_t flags;

  // `mode` is one of POLYDEV_CAPTURE_*, for the calls that a framework makes to the driver itself.
  polydev_status (*capture_begin)(polydev_plugin_device* device, polydev_plugin_stream* stream,
                                  uint32_t mode);
  // Ends the capture on all of its streams, even if it fails, and gives a graph that is ready to
  // launch. With a NULL `graph` it discards the work. `stream` began it, and has waited for the
  // others, unless a hook failed in that; the work is then discarded.
  polydev_status (*capture_end)(polydev_plugin_device* device, polydev_plugin_stream* stream,
                                polydev_plugin_graph** graph);

  // Queues the graph's work on a stream that does not capture. A failure in it is that stream's.
  // Two launches of one graph are ordered by the core.
  polydev_status (*launch)(polydev_plugin_device* device, polydev_plugin_stream* stream,
                           polydev_plugin_graph* graph, uint32_t flags);
  polydev_status (*destroy)(polydev_plugin_device* device, polydev_plugin_graph* graph);
} polydev_graph_table;

#endif  // POLYDEV_TABLES_GRAPH_H_
