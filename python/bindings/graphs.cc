// Graphs.

#include "python/bindings/module.h"

namespace polydev::python {

void BindGraphs(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def("__init__", [](Graph* self, uint32_t mode,
                          uint64_t pool_id) { new (self) Graph(Graph::Create(mode, pool_id)); })
      .def("begin",
           [](const Graph& self, const Place& place) {
             Unlocked([&] { self.Begin(Stream::Current(place.device)); });
           })
      .def("end", [](const Graph& self) { Unlocked([&] { self.End(); }); })
      .def("replay",
           [](const Graph& self, const Place& place) {
             Unlocked([&] { self.Replay(Stream::Current(place.device)); });
           })
      .def("reset", [](const Graph& self) { Unlocked([&] { self.Reset(); }); })
      .def("dot", &Graph::Dot);
}

}  // namespace polydev::python
