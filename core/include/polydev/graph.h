// Capturing work once, and replaying it. See polydev.h for the common rules, and docs/graphs.md.
#ifndef POLYDEV_GRAPH_H_
#define POLYDEV_GRAPH_H_

#include <polydev/allocator.h>
#include <polydev/stream.h>

typedef struct polydev_graph polydev_graph;

typedef struct polydev_graph_desc {
  uint32_t size;
  uint32_t mode;  // POLYDEV_CAPTURE_*
  // A device's graphs with the same number share their memory, and never replay at the same time.
  // 0 gives the graph a pool of its own.
  uint64_t pool_id;
} polydev_graph_desc;

// Makes an empty graph. A NULL `desc` is one of all zeroes. The last release resets it.
POLYDEV_EXPORT polydev_status polydev_graph_create(const polydev_graph_desc* desc,
                                                   polydev_graph** graph);
POLYDEV_EXPORT void polydev_graph_retain(polydev_graph* graph);
POLYDEV_EXPORT void polydev_graph_release(polydev_graph* graph);

// From now on, the work that is queued on `stream` goes into the empty graph and does not run. So
// does that of the device's other streams, once they wait for an event that was recorded in the
// capture. No other thread may be queueing on a stream at the moment when it starts or stops
// capturing.
//
// Waiting for or querying such a stream or event is an error, as is work that cannot be captured.
// Either spoils the capture, so that it takes no more and its end fails.
POLYDEV_EXPORT polydev_status polydev_graph_begin(polydev_graph* graph, polydev_stream* stream);

// Ends the capture. The first stream must have waited for all the work of the others. If it fails,
// the graph is empty and the streams work as before. Unless the mode is relaxed, only the thread
// that began the capture can end or reset it.
POLYDEV_EXPORT polydev_status polydev_graph_end(polydev_graph* graph);

// Queues the graph's work on a stream of its device, after the earlier replays of its pool, and in
// its turn among the operations of the groups that it uses. Host
// memory and raw pointers that the work names are read and written anew, and must still be valid.
POLYDEV_EXPORT polydev_status polydev_graph_replay(polydev_graph* graph, polydev_stream* stream,
                                                   uint32_t flags);

// Makes the graph empty, and gives up a capture that is under way. It does not wait: the buffers
// and modules that the graph names, and its pool, are released when its replays have ended.
POLYDEV_EXPORT polydev_status polydev_graph_reset(polydev_graph* graph);

// Calls `visit` once, with a captured graph in Graphviz's DOT language. What a framework has
// launched on a native stream is in the replays, but not in this text.
POLYDEV_EXPORT polydev_status polydev_graph_dot(polydev_graph* graph, polydev_text_visitor visit,
                                                void* data);

// Sets `*capturing` to 1 if the stream's work goes into a graph, else to 0.
POLYDEV_EXPORT polydev_status polydev_stream_capturing(polydev_stream* stream, uint32_t* capturing);

#endif  // POLYDEV_GRAPH_H_
