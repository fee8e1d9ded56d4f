// At exit the program may have destroyed a native stream that it lent to Polydev, so its driver
// cannot be asked about it. This keeps what exit must report all the same.
#ifndef POLYDEV_CORE_STREAM_EXECUTOR_CALL_LOG_H_
#define POLYDEV_CORE_STREAM_EXECUTOR_CALL_LOG_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "core/stream/executor/host_call.h"

namespace polydev::core {

// What has become of the program's host functions on a stream, since its last error was cleared.
class CallLog final : public RefCounted {
 public:
  // Returns a call that runs `call`, and that counts as pending until then.
  Ref<HostCall> Add(Ref<HostCall> call) { return MakeRef<Logged>(*this, std::move(call), ++made_); }
  void NoteQueued() { queued_ = made_.load(); }
  void Clear() {
    ended_ = queued_.load();
    failure_ = POLYDEV_OK;
  }

  bool any_pending() const { return ended_ < queued_; }
  polydev_status failure() const { return failure_; }

 private:
  class Logged final : public HostCall {
   public:
    Logged(CallLog& log, Ref<HostCall> call, uint64_t number)
        : log_(&log), call_(std::move(call)), number_(number) {}

    polydev_status Invoke() override {
      const polydev_status status = call_->Invoke();
      if (status != POLYDEV_OK) log_->failure_ = status;
      log_->ended_ = std::max(log_->ended_.load(), number_);
      return status;
    }
    bool is_callers() const override { return true; }

   private:
    const Ref<CallLog> log_;
    const Ref<HostCall> call_;
    const uint64_t number_;
  };

  std::atomic<uint64_t> made_ = 0;
  std::atomic<uint64_t> queued_ = 0;
  std::atomic<uint64_t> ended_ = 0;
  std::atomic<polydev_status> failure_ = POLYDEV_OK;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_EXECUTOR_CALL_LOG_H_
