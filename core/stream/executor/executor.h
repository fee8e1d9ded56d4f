// Runs one stream's operations in order, and skips those that come behind a failure.
//
// There are two kinds. A WorkerExecutor emulates a stream with a thread. A NativeExecutor hands
// operations to a plugin's stream, and uses its thread only for what the driver cannot do. Neither
// makes a submitter wait for earlier work.
#ifndef POLYDEV_CORE_STREAM_EXECUTOR_EXECUTOR_H_
#define POLYDEV_CORE_STREAM_EXECUTOR_EXECUTOR_H_

#include <polydev/plugin.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "core/stream/executor/host_call.h"
#include "core/stream/executor/worker.h"
#include "core/stream/fence/past.h"
#include "core/stream/queue/operation.h"
#include "core/stream/queue/queue.h"

namespace polydev::core {

class Executor {
 public:
  // A flag of Record, beside POLYDEV_RECORD_*: the worker records the fence, so that a driver's
  // refusal fails the stream and not the call.
  static constexpr uint32_t kOnWorker = 1U << 31;

  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  Device& device() const { return device_; }
  Queue& queue() const { return queue_; }
  // What operations pass to hooks. It is null on an emulated stream, whose hooks finish their work
  // before they return.
  polydev_plugin_stream* handle() const { return handle_; }

  // For the queue. If one of these throws, it has queued nothing.

  // The fast path: while this holds, a submitter may itself run an operation that any thread can.
  bool direct() const { return direct_.load(std::memory_order_acquire); }
  // `borrows` says whether the operation may use the program's code or memory.
  virtual void Enqueue(Operation& operation, bool borrows) = 0;
  // A wait holds the stream even behind a failure, since work after the recovery relies on it.
  virtual void EnqueueWait(const Ref<Fence>& fence, Edge edge) = 0;
  // Fails the stream behind the work that is queued so far.
  void EnqueueFailure(const Error& error) noexcept;
  virtual Ref<Fence> Record(uint32_t flags) = 0;
  virtual Progress Query() = 0;
  // Whether the stream's work has all ended well, so that nothing needs to wait for it.
  bool HasEndedWell() {
    if (handle_ == nullptr)
      return worker_.LooksIdle() && !has_past_.load(std::memory_order_acquire);
    const Progress progress = Query();
    return progress.idle && !progress.failure;
  }
  // Clears the stream's error.
  virtual void Resume();
  virtual void BeforeClose() noexcept {}
  void AfterClose() noexcept { worker_.StopWhenIdle(); }
  virtual void AfterFinish() noexcept {}

  // For an operation that is running.

  // Returns when the stream's earlier work has ended, so that the host can do its part in stream
  // order. False means that the work has failed, and that the operation is to be skipped. Only
  // operations that run on the worker call this.
  virtual bool WaitOnHost() = 0;
  virtual void CallHost(const Ref<HostCall>& call) = 0;
  // Keeps `object` until the work that the operation has handed to the plugin has ended.
  virtual void Keep(Ref<RefCounted> object) noexcept = 0;
  // Fails the stream from here on.
  void Fail(const Error& error) noexcept;
  // Calls `rest` once a part of the operation is queued. Its failure is then the stream's. A
  // driver's capture is spoiled instead, by the exception.
  template <class Rest>
  void AfterCommit(const Rest& rest) {
    try {
      rest();
    } catch (const std::exception&) {
      if (queue_.paused()) throw;
      Fail(CurrentError());
    }
  }

  // Runs a part of the running operation, or skips it behind a failure. Its failure is the
  // stream's.
  void RunOrSkip(Operation& operation) {
    try {
      if (!has_past_.load(std::memory_order_acquire) || !KnownFailure()) [[likely]] {
        device_.RequireUsable();
        operation.Run(*this);
        return;
      }
    } catch (...) {
      Fail(CurrentError());
    }
    Skip(operation);
  }

  // The failure that the core knows to come before the next operation.
  std::optional<Error> KnownFailure();

 protected:
  Executor(Queue& queue, int32_t priority)
      : device_(queue.device()), queue_(queue), worker_(*this, priority) {}

  void set_handle(polydev_plugin_stream* handle);
  Worker& worker() { return worker_; }

  // These give work to the worker. An operation that is deferred runs, or is skipped, later.
  void Defer(Operation& operation, bool borrows);
  void DeferWait(const Ref<Fence>& fence, Edge edge);
  // Returns `fence`, for which the worker will call CompleteFence.
  template <class Kind>
  Ref<Fence> DeferFence(Ref<Kind> fence, uint32_t flags) {
    worker_.Append(kFence, sizeof(DeferredFence), [&](std::byte* storage, uint64_t number) {
      fence->set_ticket(worker_.TicketOf(number));
      new (storage) DeferredFence{fence, flags};
    });
    return fence;
  }
  // Is reached when the worker has got through all that it has now.
  Ticket Checkpoint();
  // On the worker: the epoch in which the running operation was queued.
  uint64_t epoch_of_running() const { return epoch_of_running_; }

  // Whether the worker is idle. If nothing else is in the way either, this reopens the fast path.
  bool TryResumeDirectly();
  // Calls `change(past)` under the lock, and closes the fast path.
  template <class Change>
  void ChangePast(const Change& change) {
    const LockGuard guard(lock_);
    has_past_ = true;
    direct_ = false;
    change(past_);
  }
  // Calls `defer`, which gives work to the worker, and closes the fast path.
  template <class Append>
  auto LeaveFastPath(const Append& defer) {
    const LockGuard guard(lock_);
    direct_ = false;
    return defer();
  }
  Past past();

  // Fails the stream if `fence`, which is done, has failed.
  void TakeOverFailure(const Fence& fence);
  // Runs a host call on this thread, and throws its failure.
  void Invoke(HostCall& call) const;

 private:
  friend class Worker;
  class WaitOperation;

  // A record is a DeferredFence, or an epoch followed by an operation.
  enum Tag : uint8_t { kOperation, kBorrowingOperation, kFence };
  struct DeferredFence {
    Ref<Fence> fence;  // Null for a checkpoint.
    uint32_t flags;
  };

  // These run on the worker.
  virtual void RunWait(const Ref<Fence>& fence, Edge edge) = 0;
  virtual void CompleteFence(Fence& fence, uint32_t flags) = 0;
  // Returns whether the record has a ticket.
  bool RunRecord(RecordList::Record record);
  void Skip(Operation& operation);

  Device& device_;
  polydev_plugin_stream* handle_ = nullptr;
  std::atomic<bool> direct_ = false;    // A native stream with an idle worker and an empty past.
  std::atomic<bool> has_past_ = false;  // False only if the past is empty.
  Queue& queue_;
  Lock lock_;  // Guards each change of those two. Lock order: the queue's, this, the worker's.
  Past past_ GUARDED_BY(lock_);
  Worker worker_;
  alignas(64) uint64_t epoch_of_running_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_EXECUTOR_EXECUTOR_H_
