// Element types, and Python's numbers as elements.
#ifndef POLYDEV_PYTHON_BINDINGS_TYPES_H_
#define POLYDEV_PYTHON_BINDINGS_TYPES_H_

#include <nanobind/ndarray.h>
#include <array>
#include "python/bindings/call.h"

namespace polydev::python {

struct Type {
  const char* name;
  uint32_t code;  // As in collective_types.h.
  uint32_t width;
  nb::dlpack::dtype_code family;

  nb::dlpack::dtype dlpack() const {
    return {static_cast<uint8_t>(family), static_cast<uint8_t>(8 * width), 1};
  }
};

// From a type's name, or from anything that NumPy takes as a type. None is float32.
const Type& TypeOf(nb::handle dtype);
const Type& TypeOf(nb::dlpack::dtype dtype);

// One element's bytes. Encode throws if the number does not fit the type.
using Element = std::array<std::byte, 16>;
Element Encode(const Type& type, nb::handle number);

}  // namespace polydev::python

#endif  // POLYDEV_PYTHON_BINDINGS_TYPES_H_
