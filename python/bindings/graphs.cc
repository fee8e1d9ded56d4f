// Graphs.

#include "python/bindings/host_memory.h"
#include "python/bindings/module.h"

namespace polydev::python {
namespace {

struct TrackedGraph {
  Graph graph;
  CapturedUses uses;

  void Begin(const Place& place) {
    graph.Begin(Stream::Current(place.device));
    uses.Open();
  }
  void End() {
    uses.Close();
    graph.End();
  }
  void Replay(const Place& place) const {
    const Stream stream = Stream::Current(place.device);
    graph.Replay(stream);
    uses.AfterReplay(stream);
  }
  void Reset() {
    uses.Close();
    graph.Reset();
  }
};

}  // namespace

void BindGraphs(nb::module_& module) {
  nb::class_<TrackedGraph>(module, "Graph")
      .def("__init__",
           [](TrackedGraph* self, uint32_t mode, uint64_t pool_id) {
             new (self) TrackedGraph{Graph::Create(mode, pool_id), {}};
           })
      .def("begin",
           [](TrackedGraph& self, const Place& place) { Unlocked([&] { self.Begin(place); }); })
      .def("end", [](TrackedGraph& self) { Unlocked([&] { self.End(); }); })
      .def("replay", [](const TrackedGraph& self,
                        const Place& place) { Unlocked([&] { self.Replay(place); }); })
      .def("reset", [](TrackedGraph& self) { Unlocked([&] { self.Reset(); }); })
      .def("dot", [](const TrackedGraph& self) { return self.graph.Dot(); });
}

}  // namespace polydev::python
