#include "core/api/call.h"

#include <new>

#include "core/base/error.h"

namespace polydev::core {

polydev_status ReportCurrentError(const char* function) {
  const Error error = CurrentError();
  error.MarkRead();
  try {
    ThreadState& thread = ThisThread();
    thread.last_error.clear();
    thread.last_error = Concat(function, ": ", error.what());
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the status still arrives.
  }
  return error.status();
}

void FailNested(const char* outer_call) {
  if (Exiting()) FailExiting();
  Fail(POLYDEV_INVALID_STATE, "cannot be called from inside ", outer_call,
       ", where it could deadlock, as by waiting for its own stream; call it from another thread");
}

}  // namespace polydev::core
