// Calling the library from Python: the GIL, Ctrl-C, and errors.
#ifndef POLYDEV_PYTHON_BINDINGS_CALL_H_
#define POLYDEV_PYTHON_BINDINGS_CALL_H_

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <exception>
#include <optional>
#include <polydev/polydev.hpp>
#include <string>
#include <type_traits>

namespace polydev::python {

namespace nb = nanobind;

// Makes a polydev::Error raise the package's exception for its status.
void TranslateErrors();

// Unlock releases the GIL, and Finish takes it back. A wait in between runs Python's signal
// handlers. Finish throws what a handler raised, or else `failure`.
void Unlock();
void Finish(const std::exception_ptr& failure);

// POLYDEV_TIMEOUT. The core refuses a malformed value, and then runs no work.
Timeout DefaultTimeout();
// How long this thread may wait for a device. Ctrl-C ends the main thread's waits, so they have no
// limit. No signal reaches the other threads, so theirs is POLYDEV_TIMEOUT.
Timeout WaitLimit();

// Runs `body` without the GIL. Any call that may wait needs this, even if only for a lock. `body`
// must touch no Python object.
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

// A Python object that queued work needs. The library may release it on any thread, without the
// GIL, so Release only puts it on a list, and the next DropReleased destroys it.
struct Held {
  virtual ~Held() = default;
  static void Release(void* held);
  Held* next = nullptr;
};
void DropReleased();

[[noreturn]] void SleepForGood();

// Runs `body`, which takes the GIL or runs Python code. An interpreter that is ending kills any
// thread that asks for the GIL, by an unwinding that would crash in the C++ frames above. So such a
// thread sleeps for good instead.
template <class Body>
auto OrSleepAtExit(const Body& body) {
  try {
    return body();
  } catch (const abi::__forced_unwind&) {
    SleepForGood();
  }
}

// Calls a function of one of the package's modules.
template <class... Args>
nb::object CallPython(const char* module, const char* function, Args&&... args) {
  const nb::object callee =
      OrSleepAtExit([&] { return nb::module_::import_(module); }).attr(function);
  return OrSleepAtExit([&] { return callee(std::forward<Args>(args)...); });
}

[[noreturn]] inline void Refuse(const std::string& why) { throw nb::value_error(why.c_str()); }
inline std::string Repr(nb::handle value) { return nb::repr(value).c_str(); }

}  // namespace polydev::python

#endif  // POLYDEV_PYTHON_BINDINGS_CALL_H_
