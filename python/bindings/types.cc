#include "python/bindings/types.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace polydev::python {
namespace {

using Family = nb::dlpack::dtype_code;

constexpr std::array<Type, 12> kTypes = {{{"float32", POLYDEV_FLOAT32, 4, Family::Float},
                                          {"uint8", POLYDEV_UINT8, 1, Family::UInt},
                                          {"int8", POLYDEV_INT8, 1, Family::Int},
                                          {"int16", POLYDEV_INT16, 2, Family::Int},
                                          {"int32", POLYDEV_INT32, 4, Family::Int},
                                          {"int64", POLYDEV_INT64, 8, Family::Int},
                                          {"float16", POLYDEV_FLOAT16, 2, Family::Float},
                                          {"bfloat16", POLYDEV_BFLOAT16, 2, Family::Bfloat},
                                          {"float64", POLYDEV_FLOAT64, 8, Family::Float},
                                          {"complex64", POLYDEV_COMPLEX64, 8, Family::Complex},
                                          {"complex128", POLYDEV_COMPLEX128, 16, Family::Complex},
                                          {"bool", POLYDEV_BOOL, 1, Family::Bool}}};

[[noreturn]] void RefuseType(const std::string& given) {
  std::string text = given + " is no type of a tensor; expected one of";
  for (const Type& type : kTypes) text += std::string(" ") + type.name;
  Refuse(text);
}

template <class T>
Element Pack(T value) {
  Element element{};
  std::memcpy(element.data(), &value, sizeof value);
  return element;
}

Element EncodeInteger(const Type& type, nb::handle number) {
  const nb::object whole = nb::steal(PyNumber_Long(number.ptr()));
  if (!whole.is_valid() && PyErr_ExceptionMatches(PyExc_OverflowError) == 0)
    throw nb::python_error();
  PyErr_Clear();
  int overflow = 1;
  const int64_t value = whole.is_valid() ? PyLong_AsLongLongAndOverflow(whole.ptr(), &overflow) : 0;
  const int64_t most = type.family == Family::UInt ? 255 : INT64_MAX >> (64 - 8 * type.width);
  if (overflow != 0 || value > most || value < (type.family == Family::UInt ? 0 : -most - 1))
    Refuse(Repr(number) + " does not fit " + type.name);
  return Pack(value);
}

uint16_t ToBfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>(std::isnan(value) ? 0x7fc0
                                                 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

}  // namespace

const Type& TypeOf(nb::handle dtype) {
  if (dtype.is_none()) return kTypes[0];
  const nb::object name = nb::isinstance<nb::str>(dtype)
                              ? nb::borrow(dtype)
                              : CallPython("polydev._arrays", "name_of", dtype);
  for (const Type& type : kTypes) {
    if (PyUnicode_CompareWithASCIIString(name.ptr(), type.name) == 0) return type;
  }
  RefuseType(Repr(name));
}

const Type& TypeOf(nb::dlpack::dtype dtype) {
  for (const Type& type : kTypes) {
    if (type.dlpack() == dtype) return type;
  }
  RefuseType("DLPack's code " + std::to_string(dtype.code) + " with " + std::to_string(dtype.bits) +
             " bits");
}

Element Encode(const Type& type, nb::handle number) {
  if (PyNumber_Check(number.ptr()) == 0)
    throw nb::type_error(("expected a number, not " + Repr(number)).c_str());
  if (type.family == Family::Int || type.family == Family::UInt) return EncodeInteger(type, number);
  const Py_complex value = type.family == Family::Complex
                               ? PyComplex_AsCComplex(number.ptr())
                               : Py_complex{PyFloat_AsDouble(number.ptr()), 0};
  if (PyErr_Occurred() != nullptr) {
    if (PyErr_ExceptionMatches(PyExc_OverflowError) == 0) throw nb::python_error();
    PyErr_Clear();
    Refuse(std::string("the number does not fit ") + type.name);
  }
  const auto single = static_cast<float>(value.real);
  switch (type.code) {
    case POLYDEV_BOOL: return Pack(value.real != 0);
#if defined(__x86_64__)
    case POLYDEV_FLOAT16: return Pack(static_cast<_Float16>(value.real));
#else
    case POLYDEV_FLOAT16: return Pack(static_cast<__fp16>(value.real));
#endif
    case POLYDEV_BFLOAT16: return Pack(ToBfloat16(single));
    case POLYDEV_FLOAT32:
    case POLYDEV_COMPLEX64: return Pack(std::array{single, static_cast<float>(value.imag)});
    default: return Pack(value);
  }
}

}  // namespace polydev::python
