// A function that runs on the host in stream order.
#ifndef POLYDEV_CORE_STREAM_HOST_CALL_H_
#define POLYDEV_CORE_STREAM_HOST_CALL_H_

#include <polydev/stream.h>

#include <utility>
#include <vector>

#include "core/base/ref.h"
#include "core/stream/operation.h"
#include "core/validate/validator.h"

namespace polydev::core {

class CallbackData;

class HostCall : public RefCounted {
 public:
  virtual polydev_status Invoke() = 0;

  // Null unless it is a caller's.
  virtual CallbackData* data() { return nullptr; }

  // The polydev_host_function that a plugin is given, with a HostCall as its data. The driver must
  // not be called there, so what the call releases is kept until the call itself is destroyed.
  static polydev_status InvokeForPlugin(void* call);

 private:
  std::vector<Ref<RefCounted>> postponed_releases_;
};

class HostCallOperation final : public PlainOperation<HostCallOperation> {
 public:
  explicit HostCallOperation(Ref<HostCall> call) : call_(std::move(call)) {}

  const char* name() const override { return "host function"; }
  bool may_block() const override { return true; }
  void Run(Queue& queue) override;

 private:
  Ref<HostCall> call_;
};

// A caller's data, released exactly once.
class CallbackData {
 public:
  CallbackData(void* data, polydev_release_function release) : data_(data), release_(release) {}
  CallbackData(CallbackData&& other) noexcept
      : data_(other.data_), release_(std::exchange(other.release_, nullptr)) {}
  ~CallbackData();

  void* get() const { return data_; }

  // For validation, once it is queued: the release may free memory that this work uses.
  void set_released_after(Precedence work) { released_after_ = std::move(work); }

 private:
  void* data_;
  polydev_release_function release_;
  Precedence released_after_;
};

Ref<HostCall> MakeHostCall(polydev_host_function function, CallbackData data);

// The status under which a callback's failure is reported: the callback's own, unless that would
// say something untrue about the device or the process.
polydev_status CallbackFailure(polydev_status status);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_HOST_CALL_H_
