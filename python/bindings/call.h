// Calling the library from Python: the GIL, Ctrl-C, and errors.
#ifndef POLYDEV_PYTHON_BINDINGS_CALL_H_
#define POLYDEV_PYTHON_BINDINGS_CALL_H_

#include <nanobind/nanobind.h>
#include <exception>
#include <optional>
#include <polydev/polydev.hpp>
#include <string>
#include <type_traits>

namespace polydev::python {

namespace nb = nanobind;

void TranslateErrors();

// Lets go of the GIL until Finish. A wait in between runs Python's signal handlers.
void Unlock();
void Finish(const std::exception_ptr& failure);

// For any call that may wait, if only for a lock. `body` must touch no Python object.
template <class Body>
auto Unlocked(const Body& body) {
  using Result = std::invoke_result_t<Body>;
  if constexpr (std::is_void_v<Result>) {
    Unlocked([&] { return body(), true; });
  } else {
    Result result{};
    std::exception_ptr failure;
    Unlock();
    try {
      result = body();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    Finish(failure);
    return result;
  }
}

// An object of Python's that queued work needs. The library may release it on any thread, so it is
// only destroyed at the next DropReleased.
struct Held {
  virtual ~Held() = default;
  static void Release(void* held);
  Held* next = nullptr;
};
void DropReleased();

// Calls a function of one of the package's modules.
template <class... Args>
nb::object CallPython(const char* module, const char* function, Args&&... args) {
  return nb::module_::import_(module).attr(function)(std::forward<Args>(args)...);
}

[[noreturn]] inline void Refuse(const std::string& why) { throw nb::value_error(why.c_str()); }
inline std::string Repr(nb::handle value) { return nb::repr(value).c_str(); }

}  // namespace polydev::python

#endif  // POLYDEV_PYTHON_BINDINGS_CALL_H_
