// A function that runs on the host in stream order.
#ifndef POLYDEV_CORE_STREAM_EXECUTOR_HOST_CALL_H_
#define POLYDEV_CORE_STREAM_EXECUTOR_HOST_CALL_H_

#include <polydev/stream.h>

#include <utility>
#include <vector>

#include "core/base/ref.h"
#include "core/stream/queue/operation.h"
#include "core/validate/validator.h"

namespace polydev::core {

// The data of a caller's callback, which is released exactly once.
class CallbackData {
 public:
  CallbackData(void* data, polydev_release_function release) : data_(data), release_(release) {}
  CallbackData(CallbackData&& other) noexcept
      : data_(other.data_), release_(std::exchange(other.release_, nullptr)) {}
  ~CallbackData();

  void* get() const { return data_; }

  // Tells validation that the release comes after `work`, and so may free memory that it used.
  void set_released_after(Precedence work) { released_after_ = std::move(work); }

 private:
  void* data_;
  polydev_release_function release_;
  Precedence released_after_;
};

class HostCall : public RefCounted {
 public:
  virtual polydev_status Invoke() = 0;
  // Whether it runs the program's code, and not the core's.
  virtual bool is_callers() const { return false; }

  // The polydev_host_function that a plugin is given, with a HostCall as its data. The driver must
  // not be called there, so what the call releases is kept until the call itself is destroyed.
  static polydev_status InvokeForPlugin(void* call);

 private:
  std::vector<Ref<RefCounted>> postponed_releases_;
};

// What polydev_call_host queues.
class CallersFunction final : public HostCall {
 public:
  CallersFunction(polydev_host_function function, CallbackData data)
      : function_(function), data_(std::move(data)) {}

  polydev_status Invoke() override { return function_(data_.get()); }
  bool is_callers() const override { return true; }
  CallbackData& data() { return data_; }

 private:
  polydev_host_function function_;
  CallbackData data_;
};

class HostCallOperation final : public PlainOperation<HostCallOperation> {
 public:
  explicit HostCallOperation(Ref<HostCall> call, const char* name = "host function")
      : call_(std::move(call)), name_(name) {}

  const char* name() const override { return name_; }
  bool may_block() const override { return call_->is_callers(); }
  RunsOn runs_on(Executor& executor) const override;
  bool borrows() const override { return call_->is_callers(); }
  void Run(Executor& executor) override;

 private:
  Ref<HostCall> call_;
  const char* name_;
};

// The error of a host function that has returned `status`.
Error HostFunctionError(const Device& device, polydev_status status);

// The status under which a callback's failure is reported: the callback's own, unless that would
// say something untrue about the device or the process.
polydev_status CallbackFailure(polydev_status status);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_EXECUTOR_HOST_CALL_H_
