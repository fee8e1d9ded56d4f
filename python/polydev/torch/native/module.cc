// The adapter as a Python module.

#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>
#include "process_group.h"

PYBIND11_MODULE(polydev_torch, module) {
  using namespace polydev::for_torch;
  using Unlocked = pybind11::call_guard<pybind11::gil_scoped_release>;
  module.def("open_core", [](const std::string& path) { polydev::Api(path.c_str()); });
  module.def("register_device", [](const std::string& backend) {
    RegisterDevices(backend);
    RegisterAllocator();
    RegisterHooks();
    RegisterOperators();
    RegisterAutocast();
  });
  module.def("default_generator", DefaultGenerator);
  module.def(
      "make_process_group",
      [](c10::intrusive_ptr<c10d::Store> store, int rank, int size,
         std::chrono::milliseconds timeout) {
        return MakeProcessGroup({std::move(store), rank, size, timeout});
      },
      Unlocked());
  module.def("stop_lanes", Lane::StopAll, Unlocked());
}
