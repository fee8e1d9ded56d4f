#include "core/api/call.h"

#include <new>

#include "core/base/error.h"
#include "core/base/log.h"

namespace polydev::core {

polydev_status ReportCurrentError(const char* function) {
  const Error error = CurrentError();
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

void RetainHandle(RefCounted* object) noexcept {
  if (object != nullptr) object->Retain();
}

void ReleaseHandle(const char* function, RefCounted* object) noexcept {
  if (object == nullptr) return;
  try {
    ThreadState& thread = ThisThread();
    const CallScope scope(thread, function);
    if (Exiting()) return;
    if (thread.postponed_releases != nullptr) {
      thread.postponed_releases->emplace_back() = Ref<RefCounted>::Adopt(object);
    } else {
      object->Release();
    }
  } catch (const std::bad_alloc&) {
    LogCurrentError("releasing an object");
  }
}

}  // namespace polydev::core
