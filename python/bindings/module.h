// The parts of `polydev._core`.
#ifndef POLYDEV_PYTHON_BINDINGS_MODULE_H_
#define POLYDEV_PYTHON_BINDINGS_MODULE_H_

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <array>
#include <variant>
#include "python/bindings/call.h"

namespace polydev::python {

using nb::literals::operator""_a;

struct Place {
  Device device;
};

// An event, and the device on whose current stream it is recorded unless a stream is named.
struct PlacedEvent {
  Event event;
  Device device;
};

using DeviceLike = std::optional<std::variant<Place, int32_t, std::string>>;

// None gives the default-constructed Device, which stands for the current one.
Device Resolve(const DeviceLike& device);

void BindDevices(nb::module_& module);
void BindStreams(nb::module_& module);
void BindMemory(nb::module_& module);
void BindTensors(nb::module_& module);
void BindKernels(nb::module_& module);
void BindGraphs(nb::module_& module);
void BindGroups(nb::module_& module);

}  // namespace polydev::python

#endif  // POLYDEV_PYTHON_BINDINGS_MODULE_H_
