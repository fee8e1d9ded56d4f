#include "core/stream/stream.h"

#include <memory>
#include <utility>

#include "core/stream/aliases.h"
#include "core/stream/executor/native_executor.h"
#include "core/stream/executor/worker_executor.h"
#include "core/stream/observation/observed_sink.h"
#include "core/stream/sink/device_queues.h"
#include "core/stream/sink/exit.h"

namespace polydev::core {

namespace {

constinit std::atomic<uint64_t> streams_made = 0;

template <class Kind, class... Args>
StreamQueue& AddQueue(const StreamId& id, Audience audience, Args... args) {
  id.device->RequireUsable();
  return DeviceQueues::Of(*id.device).Add([&] {
    return MakeRef<StreamQueue>(
        id, audience, [&](Queue& queue) { return std::make_unique<Kind>(queue, args...); });
  });
}

}  // namespace

Ref<Stream> Stream::Create(Device& device, const Options& options) {
  if (options.priority < POLYDEV_PRIORITY_LOW || options.priority > POLYDEV_PRIORITY_HIGH) {
    Fail(POLYDEV_INVALID_ARGUMENT, "the priority is ", options.priority,
         "; expected -1 (low), 0 or 1 (high)");
  }
  auto stream = Ref<Stream>::Adopt(new Stream(device, options, false));
  stream->StartQueue();
  FinishQueuesAtExit();
  return stream;
}

Ref<Stream> Stream::Wrap(Device& device, void* native, uint32_t flags) {
  RequireNativeStreams(device);
  auto stream = Ref<Stream>::Adopt(new Stream(device, {POLYDEV_PRIORITY_NORMAL}, true));
  stream->queue_ = &AddQueue<NativeExecutor>(stream->id_, Audience::kProgram, native, flags);
  stream->JoinAliases(native);
  if (Validating()) Validator::Get().Identify(stream->id_, native, true);
  FinishQueuesAtExit();
  return stream;
}

Stream::Stream(Device& device, const Options& options, bool wrapped)
    : id_{++streams_made, &device}, wrapped_(wrapped), options_(options) {}

Stream::~Stream() {
  if (Exiting()) return;
  if (has_aliases_) {
    Aliases& aliases = Aliases::Of(device());
    const std::lock_guard guard(aliases.lock());
    aliases.Remove(*this);
  }
  ObserveRelease(id_);
  StreamQueue* last = queue_.load();
  if (last != nullptr && !last->stale()) DeviceQueues::Of(device()).Retire(*last);
}

void Stream::StartQueue() {
  queue_ = Has(device().tables().stream) && !options_.emulated
               ? &AddQueue<NativeExecutor>(id_, options_.audience, options_.priority)
               : &AddQueue<WorkerExecutor>(id_, options_.audience, options_.priority);
}

StreamQueue& Stream::RestartAfterFork() {
  if (wrapped_) {
    device().Fail(POLYDEV_USED_AFTER_FORK,
                  "this stream was wrapped before the process was forked; wrap it again");
  }
  const LockGuard guard(lock_);
  if (queue_.load()->stale()) StartQueue();
  return *queue_.load();
}

template <class Use>
auto Stream::WithSink(const Use& use) {
  if (const Ref<CaptureQueue> captured = capture_queue()) return use(*captured);
  if (!Observing()) return use(UsableQueue());
  ObservedSink observed(UsableQueue());
  return use(observed);
}

void Stream::SubmitToSink(Operation& operation, std::span<const Access> accesses) {
  WithSink([&](auto& sink) { sink.Submit(operation, accesses); });
}

void Stream::CallHost(const Ref<CallersFunction>& call) {
  UsableQueue().EndEpochOfReleases();
  WithSink([&](auto& sink) { sink.CallHost(call); });
}

EventRecord Stream::Record(bool timed) {
  return WithSink([&](auto& sink) { return sink.Record(timed); });
}

void Stream::EnqueueWait(const EventRecord& record, Edge edge) {
  if (Capture* source = record.fence->capture(); source != nullptr && !capture_queue()) {
    source->Join(*this, record);
    return;
  }
  WithSink([&](auto& sink) { sink.EnqueueWait(record, edge); });
}

void Stream::RecordLastingUse(Resource& resource) {
  WithSink([&](auto& sink) { sink.RecordLastingUse(resource); });
}

void Stream::FailAfterCommit(const Error& error) {
  if (const Ref<CaptureQueue> captured = capture_queue()) captured->capture().Refuse(error.what());
  queue().executor().EnqueueFailure(error);
}

EventRecord Stream::RecordAfterCommit() {
  try {
    return Record(false);
  } catch (const Error&) {
    if (capture_queue()) throw;
    return {queue().Mark(Executor::kOnWorker), WorkOn(id_)};
  }
}

Ref<CaptureQueue> Stream::capture_queue() {
  if (!may_capture()) return {};
  const LockGuard guard(lock_);
  return capture_queue_ && !capture_queue_->stale() ? capture_queue_ : Ref<CaptureQueue>();
}

void Stream::SetCaptureQueue(CaptureQueue* captured) noexcept {
  const LockGuard guard(lock_);
  capture_queue_ = Ref<CaptureQueue>(captured);
  may_capture_ = captured != nullptr;
}

void Stream::JoinAliases(void* native) {
  Aliases& aliases = Aliases::Of(device());
  Ref<CaptureQueue> shared;
  const std::lock_guard guard(aliases.lock());
  has_aliases_ = true;
  aliases.Add(*this, native);
  Stream* other = aliases.AnyOtherWith(*this);
  if (other == nullptr || capture_queue()) return;
  shared = other->capture_queue();
  if (!shared) return;
  if (shared->capture().native()) queue().PauseUnused();
  SetCaptureQueue(shared.get());
}

bool Stream::StartCapturing(CaptureQueue& captured) {
  Aliases& aliases = Aliases::Of(device());
  const std::lock_guard guard(aliases.lock());
  if (capture_queue()) return false;
  const std::vector<Stream*> streams = aliases.With(*this);
  try {
    for (Stream* stream : streams) {
      stream->SetCaptureQueue(&captured);
      if (captured.capture().native()) stream->queue().Pause();
    }
  } catch (const std::exception&) {
    for (Stream* stream : streams) stream->StopCapturingAlone();
    throw;
  }
  return true;
}

void Stream::StopCapturing() {
  Aliases& aliases = Aliases::Of(device());
  const std::lock_guard guard(aliases.lock());
  for (Stream* stream : aliases.With(*this)) stream->StopCapturingAlone();
}

void Stream::StopCapturingAlone() noexcept {
  if (StreamQueue* present = queue_.load(); !present->stale()) present->Unpause();
  SetCaptureQueue(nullptr);
}

void Stream::RefuseIfCapturing() {
  if (const Ref<CaptureQueue> captured = capture_queue())
    captured->capture().Refuse(
        id_.Name() + " is being captured, so its work has not run and cannot be waited for");
}

bool Stream::IsIdle() {
  RefuseIfCapturing();
  StreamQueue& present = UsableQueue();
  const Precedence work = WorkOn(id_);
  const Progress progress = present.Peek();
  if (progress.idle) ObserveEnded(work);
  if (progress.failure) throw Error(*progress.failure);
  return progress.idle;
}

void Stream::Synchronize(const Deadline& deadline) {
  RefuseIfCapturing();
  Capture::CheckModes(device());
  device().RequireCallable();
  StreamQueue& present = queue();
  StreamQueue::Outcome outcome{};
  ObserveWaitOnHost(WorkOn(id_), deadline, [&] { outcome = present.WaitOnHost(deadline); });
  present.Report(outcome);
}

void* Stream::Native() {
  if (const Ref<CaptureQueue> captured = capture_queue();
      captured && !captured->capture().native()) {
    device().Fail(POLYDEV_INVALID_STATE,
                  "its driver does not capture, so work that is launched on the native stream "
                  "would be missing from the replays; use polydev_call_native");
  }
  void* native = FindNative();
  NativeExecutor::Of(queue().executor())->Expose();
  return native;
}

void Stream::IdentifyNative() {
  if (Validating() && !capture_queue()) FindNative();
}

void* Stream::FindNative() {
  RequireNativeStreams(device());
  polydev_plugin_stream* handle = UsableQueue().executor().handle();
  void* native = nullptr;
  device().Check(device().tables().interop.native_stream(device().handle(), handle, &native),
                 "native_stream");
  if (!has_aliases_) JoinAliases(native);
  if (Validating()) Validator::Get().Identify(id_, native, false);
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
  if (const Ref<Capture> capture = Capture::BegunByThisThread(&device))
    capture->Refuse(
        "the device is being captured, so its work has not run and cannot be waited for");
  Capture::CheckModes(device);
  DeviceQueues& queues = DeviceQueues::Of(device);
  DeviceQueues::Outcomes outcomes;
  try {
    ObserveWaitOnHost(WorkOn(&device), deadline, [&] { outcomes = queues.WaitOnHost(deadline); });
  } catch (const Error&) {
    NoteWaitForDevice(device, true);
    throw;
  }
  NoteWaitForDevice(device, false);
  device.RequireUsable();
  queues.Report(outcomes);
}

}  // namespace polydev::core
