// What every public function does around its body: mark the thread, refuse what cannot run now,
// and turn an exception into a status and a message.
#ifndef POLYDEV_CORE_API_CALL_H_
#define POLYDEV_CORE_API_CALL_H_

#include <polydev/types.h>

#include <type_traits>

#include "core/base/process.h"
#include "core/base/thread_state.h"
#include "core/stream/sink/stream_queue.h"

namespace polydev::core {

// Stores the exception being handled as the thread's last error, and returns its status.
polydev_status ReportCurrentError(const char* function);

[[noreturn]] void FailNested(const char* outer_call);

// Calls `body`, which returns nothing or a status.
template <class Body, class... Args>
[[gnu::always_inline]] inline polydev_status StatusOf(const Body& body, Args&... args) {
  if constexpr (std::is_void_v<decltype(body(args...))>) {
    body(args...);
    return POLYDEV_OK;
  } else {
    return body(args...);
  }
}

// The wrapper of a callback-safe function, which calls no plugin.
template <class Body>
[[gnu::always_inline]] inline polydev_status SafeCall(const char* function, const Body& body) {
  try {
    return StatusOf(body);
  } catch (...) {
    return ReportCurrentError(function);
  }
}

// The wrapper of every other function. The outputs are cleared first, even if the call is refused.
// `body` may take the thread's state, which saves looking it up again.
template <class Body, class... Outputs>
[[gnu::always_inline]] inline polydev_status Call(const char* function, const Body& body,
                                                  Outputs*... outputs) {
  ((outputs != nullptr ? void(*outputs = {}) : void()), ...);
  return SafeCall(function, [&]() __attribute__((always_inline)) {
    ThreadState& thread = ThisThread();
    if (const char* outer = thread.call.load(std::memory_order_relaxed)) [[unlikely]]
      FailNested(outer);
    CallScope scope(thread, function, nullptr);
    if (Exiting()) [[unlikely]]
      FailExiting();
    polydev_status status = POLYDEV_OK;
    try {
      if constexpr (std::is_invocable_v<Body, ThreadState&>) {
        status = StatusOf(body, thread);
      } else {
        status = StatusOf(body);
      }
    } catch (...) {
      thread.holding_queues.clear();  // Nothing that the program could overtake will run.
      throw;
    }
    if (!thread.holding_queues.empty()) [[unlikely]]
      HoldCaller(thread);
    return status;
  });
}

inline polydev_status ReadyIf(bool done) { return done ? POLYDEV_OK : POLYDEV_NOT_READY; }

}  // namespace polydev::core

#endif  // POLYDEV_CORE_API_CALL_H_
