#include "python/bindings/call.h"

#include <pthread.h>
#include <unistd.h>
#include <atomic>
#include <charconv>

namespace polydev::python {
namespace {

// The state of one Python thread's call into the library.
struct Caller {
  PyThreadState* state = nullptr;  // Set while the thread is without the GIL.
  bool interrupted = false;        // A signal handler has raised, and Python's error is set.
  bool has_hook = false;
  bool dropping = false;
  std::optional<bool> is_main;
};

constinit thread_local Caller caller;
constinit std::atomic<Held*> released = nullptr;

void Relock(PyThreadState* state) {
  OrSleepAtExit([&] { PyEval_RestoreThread(state); });
}

// The answer is cached, since two system calls cost more than a wait for an idle stream. In a
// forked child, the thread that forked is the main one.
bool OnMainThread() {
  [[maybe_unused]] static const int forks_tracked =
      pthread_atfork(nullptr, nullptr, [] { caller.is_main = true; });
  if (!caller.is_main) caller.is_main = gettid() == getpid();
  return *caller.is_main;
}

polydev_status RunSignalHandlers(void* /*data*/) {
  if (caller.state != nullptr && !caller.interrupted && OnMainThread()) {
    Relock(std::exchange(caller.state, nullptr));
    const bool raised = PyErr_CheckSignals() != 0;
    caller.interrupted = raised;
    caller.state = PyEval_SaveThread();
  }
  return caller.interrupted ? POLYDEV_INTERRUPTED : POLYDEV_OK;
}

}  // namespace

void SleepForGood() {
  for (;;) pause();
}

void TranslateErrors() {
  nb::register_exception_translator([](const std::exception_ptr& failure, void* /*data*/) {
    if (!failure) SleepForGood();  // No C++ exception, but the unwinding of OrSleepAtExit's note.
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

Timeout DefaultTimeout() {
  static const Timeout timeout = [] {
    const char* given = std::getenv("POLYDEV_TIMEOUT");
    std::string_view text = given != nullptr ? given : "";
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    double seconds = 0;
    std::from_chars(text.data(), text.data() + text.size(), seconds);
    return std::chrono::ceil<Timeout>(
        std::chrono::duration<double>(seconds > 0 && seconds <= 1e9 ? seconds : 600));
  }();
  return timeout;
}

Timeout WaitLimit() { return OnMainThread() ? kForever : DefaultTimeout(); }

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
  // An array may hold a tensor that holds an array, to any depth, so this loops and does not
  // recurse.
  if (std::exchange(caller.dropping, true)) return;
  while (Held* item = released.exchange(nullptr)) {
    while (item != nullptr) delete std::exchange(item, item->next);
  }
  caller.dropping = false;
}

}  // namespace polydev::python
