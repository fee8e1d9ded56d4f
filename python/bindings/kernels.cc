// Modules and kernels.

#include <nanobind/stl/array.h>
#include "python/bindings/tensor.h"

namespace polydev::python {
namespace {

using Dimensions = std::array<uint32_t, 3>;

void Launch(const Kernel& kernel, const Stream& stream, Dimensions blocks, Dimensions threads,
            uint32_t shared_bytes, const std::vector<std::variant<Tensor, nb::bytes>>& given) {
  const polydev_grid grid = {
      {blocks[0], blocks[1], blocks[2]}, {threads[0], threads[1], threads[2]}, shared_bytes};
  std::vector<polydev_arg> args;
  for (const auto& arg : given) {
    const auto* value = std::get_if<nb::bytes>(&arg);
    args.push_back(value != nullptr ? polydev_arg{POLYDEV_ARG_VALUE, 0,
                                                  polydev_at_host(value->data()), value->size()}
                                    : Updates(std::get<Tensor>(arg).buffer()));
  }
  Unlocked([&] {
    Check(Api().launch(stream.get(), kernel.get(), &grid, args.data(), args.size(), 0));
    for (const auto& arg : given) {
      if (const auto* tensor = std::get_if<Tensor>(&arg)) tensor->AfterUse(stream);
    }
  });
}

}  // namespace

void BindKernels(nb::module_& module) {
  nb::class_<Kernel>(module, "Kernel").def("launch", Launch);
  nb::class_<Module>(module, "Module")
      .def("__init__",
           [](Module* self, const Place& place, const std::string& format, const nb::bytes& image) {
             new (self) Module(Unlocked([&, data = image.data(), size = image.size()] {
               return Module::Load(place.device, format, data, size);
             }));
           })
      .def("find", [](const Module& self, const std::string& name) {
        return Unlocked([&] { return self.Find(name); });
      });
}

}  // namespace polydev::python
