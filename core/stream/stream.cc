#include "core/stream/stream.h"

#include <utility>

#include "core/stream/device_queues.h"
#include "core/stream/native_queue.h"
#include "core/stream/worker_queue.h"

namespace polydev::core {
namespace {

class HostCallOperation final : public PlainOperation<HostCallOperation> {
 public:
  explicit HostCallOperation(Ref<HostCall> call) : call_(std::move(call)) {}

  const char* name() const override { return "host function"; }
  void Run(Queue& queue) override { queue.CallHost(call_); }

 private:
  Ref<HostCall> call_;
};

class WaitOperation final : public PlainOperation<WaitOperation> {
 public:
  explicit WaitOperation(Ref<Marker> marker) : marker_(std::move(marker)) {}

  const char* name() const override { return "wait"; }
  void Run(Queue& queue) override { queue.Follow(marker_); }

 private:
  Ref<Marker> marker_;
};

}  // namespace

Ref<Stream> Stream::Create(Device& device, int32_t priority) {
  if (priority < POLYDEV_PRIORITY_LOW || priority > POLYDEV_PRIORITY_HIGH) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the priority is ", priority,
         "; expected -1 (low), 0 or 1 (high)");
  }
  auto stream = Ref<Stream>::Adopt(new Stream(device, priority, false));
  stream->StartQueue();
  return stream;
}

Ref<Stream> Stream::Wrap(Device& device, void* native, uint32_t flags) {
  RequireNativeStreams(device);
  device.RequireUsable();
  auto stream = Ref<Stream>::Adopt(new Stream(device, POLYDEV_PRIORITY_NORMAL, true));
  stream->queue_ =
      DeviceQueues::Of(device).Add([&] { return WrapNativeQueue(device, native, flags); }).get();
  return stream;
}

Stream::~Stream() {
  Queue* queue = queue_.load();
  if (queue != nullptr && !queue->stale() && !Exiting()) DeviceQueues::Of(device_).Retire(*queue);
}

void Stream::StartQueue() {
  device_.RequireUsable();
  const auto make = Has(device_.tables().stream) ? MakeNativeQueue : MakeWorkerQueue;
  queue_ = DeviceQueues::Of(device_).Add([&] { return make(device_, priority_); }).get();
}

Queue& Stream::RestartAfterFork() {
  if (wrapped_) {
    device_.Fail(POLYDEV_USED_AFTER_FORK,
                 "this stream was wrapped before the process was forked; wrap it again");
  }
  const std::lock_guard guard(restart_lock_);
  if (queue_.load()->stale()) StartQueue();
  return *queue_.load();
}

void Stream::CallHost(Ref<HostCall> call) { Submit(HostCallOperation(std::move(call))); }

void Stream::Follow(Ref<Marker> marker) {
  marker->device().RequireCallable();
  Submit(WaitOperation(std::move(marker)));
}

bool Stream::Idle() {
  const Queue::Progress progress = UsableQueue().Query();
  if (progress.failure) throw Error(*progress.failure);
  return progress.idle;
}

void Stream::Synchronize(const Deadline& deadline) {
  device_.RequireCallable();
  OwnQueue().Synchronize(deadline);
}

void* Stream::Native() {
  RequireNativeStreams(device_);
  polydev_plugin_stream* handle = UsableQueue().handle();
  void* native = nullptr;
  device_.Check(device_.tables().interop.native_stream(device_.handle(), handle, &native),
                "native_stream");
  return native;
}

void RequireNativeStreams(const Device& device) {
  if (!Has(device.tables().stream)) {
    device.Fail(POLYDEV_UNSUPPORTED,
                "its streams and events are emulated, so none has a native "
                "object; use polydev_call_native to run the vendor's code in stream order");
  }
  if (!Has(device.tables().interop)) {
    device.Fail(POLYDEV_UNSUPPORTED, "its plugin lacks the table " POLYDEV_TABLE_INTEROP);
  }
}

void SynchronizeDevice(Device& device, const Deadline& deadline) {
  device.RequireCallable();
  DeviceQueues::Of(device).Synchronize(deadline);
  device.RequireUsable();
}

}  // namespace polydev::core
