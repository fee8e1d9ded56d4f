#include "core/stream/host_call.h"

#include "core/base/error.h"
#include "core/base/log.h"
#include "core/base/process.h"
#include "core/base/thread_state.h"
#include "core/stream/queue.h"

namespace polydev::core {
namespace {

class CallersFunction final : public HostCall {
 public:
  CallersFunction(polydev_host_function function, CallbackData data)
      : function_(function), data_(std::move(data)) {}

  polydev_status Invoke() override { return function_(data_.get()); }
  CallbackData* data() override { return &data_; }

 private:
  polydev_host_function function_;
  CallbackData data_;
};

}  // namespace

polydev_status HostCall::InvokeForPlugin(void* call) {
  auto& self = *static_cast<HostCall*>(call);
  polydev_status status = POLYDEV_OK;
  ThreadState* thread = nullptr;
  try {
    thread = &ThisThread();
    const CallScope scope(*thread, "a host function");
    if (Exiting()) return POLYDEV_SHUTTING_DOWN;
    thread->postponed_releases = &self.postponed_releases_;
    status = self.Invoke();
  } catch (...) {
    status = CurrentError().status();
    LogCurrentError("running a host function");
  }
  if (thread != nullptr) thread->postponed_releases = nullptr;
  return status == POLYDEV_OK ? status : CallbackFailure(status);
}

void HostCallOperation::Run(Queue& queue) { queue.CallHost(call_); }

CallbackData::~CallbackData() {
  try {
    if (release_ == nullptr) return;
    if (released_after_) Validator::Get().PassedByCallback(released_after_);
    release_(data_);
  } catch (...) {
    LogCurrentError("releasing a callback's data");
  }
}

Ref<HostCall> MakeHostCall(polydev_host_function function, CallbackData data) {
  return MakeRef<CallersFunction>(function, std::move(data));
}

polydev_status CallbackFailure(polydev_status status) {
  const bool misleading = status == POLYDEV_DEVICE_LOST || status == POLYDEV_USED_AFTER_FORK ||
                          status == POLYDEV_SHUTTING_DOWN;
  return IsErrorCode(status) && !misleading ? status : POLYDEV_FAILED;
}

}  // namespace polydev::core
