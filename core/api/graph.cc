#include "core/graph/graph.h"
#include <polydev/graph.h>
#include "core/api/arguments.h"
#include "core/api/call.h"

using namespace polydev::core;

polydev_status polydev_graph_create(const polydev_graph_desc* desc, polydev_graph** graph) {
  return Call(
      __func__,
      [&] {
        NotNull(graph, "graph");
        const polydev_graph_desc given = ReadOptionalDesc(desc);
        *graph = GiveOut(MakeRef<Graph>(given.mode, given.pool_id));
      },
      graph);
}

void polydev_graph_retain(polydev_graph* graph) { RetainHandle(graph); }
void polydev_graph_release(polydev_graph* graph) { ReleaseHandle(__func__, graph); }

polydev_status polydev_graph_begin(polydev_graph* graph, polydev_stream* stream) {
  return Call(__func__, [&] { Required(graph, "graph").Begin(StreamOrCurrent(stream)); });
}

polydev_status polydev_graph_end(polydev_graph* graph) {
  return Call(__func__, [&] { Required(graph, "graph").End(); });
}

polydev_status polydev_graph_replay(polydev_graph* graph, polydev_stream* stream, uint32_t flags) {
  return Call(__func__, [&] {
    CheckFlags(flags);
    const Ref<Program> program = Required(graph, "graph").program();
    program->Replay(stream != nullptr ? *FromHandle(stream) : CurrentStream(program->device()));
  });
}

polydev_status polydev_graph_reset(polydev_graph* graph) {
  return Call(__func__, [&] { Required(graph, "graph").Reset(); });
}

polydev_status polydev_graph_dot(polydev_graph* graph, polydev_text_visitor visit, void* data) {
  return Call(__func__, [&] {
    NotNull(visit, "visit")(data, Required(graph, "graph").program()->nodes().ToDot().c_str());
  });
}

polydev_status polydev_stream_capturing(polydev_stream* stream, uint32_t* capturing) {
  return Call(
      __func__,
      [&] { *NotNull(capturing, "capturing") = StreamOrCurrent(stream).capture_queue() ? 1 : 0; },
      capturing);
}
