#include "backends/sim/hooks.h"

namespace polydev::backend::sim {
namespace {

struct Graph {
  static Graph& Of(polydev_plugin_graph* handle) { return *reinterpret_cast<Graph*>(handle); }

  std::shared_ptr<Capture> work;
  std::shared_ptr<std::atomic<bool>> running =
      std::make_shared<std::atomic<bool>>(false);  // Queued launches share it.
};

polydev_status Begin(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                     uint32_t /*mode*/) {
  return RunHook(handle, Hook::capture_begin, [&](Device& device) {
    StreamHandle::Of(stream).stream->BeginCapture();
    ++device.census().captures;
  });
}

// The capture ends even if a fault is due.
polydev_status End(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                   polydev_plugin_graph** graph) {
  std::shared_ptr<Capture> work;
  --Device::Of(handle).census().captures;
  const polydev_status status =
      Guard([&] { work = StreamHandle::Of(stream).stream->EndCapture(graph != nullptr); });
  if (status != POLYDEV_OK) return status;
  return RunHook(handle, Hook::capture_end, [&](Device& device) {
    if (graph == nullptr) return;
    *graph = reinterpret_cast<polydev_plugin_graph*>(new Graph{work});
    ++device.census().graphs;
  });
}

polydev_status Launch(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                      polydev_plugin_graph* graph, uint32_t flags) {
  return RunHook(handle, Hook::graph_launch, [&](Device& device) {
    CheckFlags(flags);
    StreamHandle::Of(stream).stream->Enqueue(
        [&device, launched = Graph::Of(graph),
         seed = device.config().seed + device.NextBlockingStep()] {
          if (launched.running->exchange(true)) device.Violation("a graph ran twice at once");
          const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> leave(
              launched.running.get(), [](std::atomic<bool>* running) { *running = false; });
          launched.work->Run(seed);
        });
  });
}

polydev_status Destroy(polydev_plugin_device* handle, polydev_plugin_graph* graph) {
  return RunHook(handle, Hook::graph_destroy, [&](Device& device) {
    if (Graph::Of(graph).running.use_count() > 1)
      device.Violation("a graph was destroyed while a launch is queued");
    delete &Graph::Of(graph);
    --device.census().graphs;
  });
}

}  // namespace

const polydev_graph_table kGraphTable = {.size = sizeof kGraphTable,
                                         .capture_begin = Begin,
                                         .capture_end = End,
                                         .launch = Launch,
                                         .destroy = Destroy};

}  // namespace polydev::backend::sim
