#include "python/bindings/call.h"

#include <cxxabi.h>
#include <unistd.h>
#include <atomic>

namespace polydev::python {
namespace {

struct Caller {
  PyThreadState* state = nullptr;  // While it is without the GIL.
  bool interrupted = false;        // A handler has raised, and Python's error is set.
  bool has_hook = false;
  bool dropping = false;
};

constinit thread_local Caller caller;
constinit std::atomic<Held*> released = nullptr;

// An interpreter that is ending kills the threads that want the GIL, by an unwinding that C++
// frames would turn into an abort.
void Relock(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

polydev_status RunSignalHandlers(void* /*data*/) {
  if (caller.state != nullptr && !caller.interrupted && gettid() == getpid()) {
    Relock(std::exchange(caller.state, nullptr));
    const bool raised = PyErr_CheckSignals() != 0;
    caller.interrupted = raised;
    caller.state = PyEval_SaveThread();
  }
  return caller.interrupted ? POLYDEV_INTERRUPTED : POLYDEV_OK;
}

}  // namespace

void TranslateErrors() {
  nb::register_exception_translator([](const std::exception_ptr& failure, void* /*data*/) {
    try {
      std::rethrow_exception(failure);
    } catch (const Error& error) {
      const std::string_view text = error.what();
      const nb::object raised = CallPython("polydev._errors", "make", error.status(),
                                           nb::bytes(text.data(), text.size()));
      PyErr_SetObject(raised.type().ptr(), raised.ptr());
    }
  });
}

void Unlock() {
  Caller& self = caller;
  static constexpr polydev_interrupt kInterrupt = {RunSignalHandlers, nullptr};
  if (!std::exchange(self.has_hook, true)) Api().set_interrupt(&kInterrupt, nullptr);
  self.state = PyEval_SaveThread();
}

void Finish(const std::exception_ptr& failure) {
  Caller& self = caller;
  Relock(std::exchange(self.state, nullptr));
  if (std::exchange(self.interrupted, false)) throw nb::python_error();
  DropReleased();
  if (failure) std::rethrow_exception(failure);
}

void Held::Release(void* held) {
  auto* item = static_cast<Held*>(held);
  for (item->next = released.load(); !released.compare_exchange_weak(item->next, item);) {
  }
}

void DropReleased() {
  if (released.load(std::memory_order_relaxed) == nullptr || caller.state != nullptr) return;
  // An array may hold a tensor that holds an array, and so on without end.
  if (std::exchange(caller.dropping, true)) return;
  while (Held* item = released.exchange(nullptr)) {
    while (item != nullptr) delete std::exchange(item, item->next);
  }
  caller.dropping = false;
}

}  // namespace polydev::python
