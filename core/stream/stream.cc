#include "core/stream/stream.h"

#include <utility>

#include "core/stream/aliases.h"
#include "core/stream/device_queues.h"
#include "core/stream/native_queue.h"
#include "core/stream/worker_queue.h"

namespace polydev::core {
namespace {

constinit std::atomic<uint64_t> streams_made = 0;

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
  PrecedeExitHandlers();
  return stream;
}

Ref<Stream> Stream::Wrap(Device& device, void* native, uint32_t flags) {
  RequireNativeStreams(device);
  device.RequireUsable();
  auto stream = Ref<Stream>::Adopt(new Stream(device, POLYDEV_PRIORITY_NORMAL, true));
  stream->queue_ =
      DeviceQueues::Of(device).Add([&] { return WrapNativeQueue(device, native, flags); }).get();
  stream->JoinAliases(native);
  if (Validating()) Validator::Get().Identify(stream->id_, native, true);
  return stream;
}

Stream::Stream(Device& device, int32_t priority, bool wrapped)
    : id_{++streams_made, &device}, priority_(priority), wrapped_(wrapped) {}

Stream::~Stream() {
  if (has_aliases_ && !Exiting()) {
    Aliases& aliases = Aliases::Of(device());
    const std::lock_guard guard(aliases.lock());
    aliases.Remove(*this);
  }
  if (Observing() && !Exiting()) ObserveRelease(id_);
  Queue* queue = queue_.load();
  if (queue != nullptr && !queue->stale() && !Exiting()) DeviceQueues::Of(device()).Retire(*queue);
}

void Stream::StartQueue() {
  device().RequireUsable();
  const auto make = Has(device().tables().stream) ? MakeNativeQueue : MakeWorkerQueue;
  queue_ = DeviceQueues::Of(device()).Add([&] { return make(device(), priority_); }).get();
}

Queue& Stream::RestartAfterFork() {
  if (wrapped_) {
    device().Fail(POLYDEV_USED_AFTER_FORK,
                  "this stream was wrapped before the process was forked; wrap it again");
  }
  const std::lock_guard guard(lock_);
  if (queue_.load()->stale()) StartQueue();
  return *queue_.load();
}

Ref<Lane> Stream::lane() {
  if (!may_capture()) return {};
  const std::lock_guard guard(lock_);
  return lane_ && !lane_->stale() ? lane_ : Ref<Lane>();
}

void Stream::SetLane(Lane* lane) noexcept {
  const std::lock_guard guard(lock_);
  lane_ = Ref<Lane>(lane);
  in_lane_ = lane != nullptr;
}

void Stream::JoinAliases(void* native) {
  Aliases& aliases = Aliases::Of(device());
  Ref<Lane> shared;
  const std::lock_guard guard(aliases.lock());
  aliases.Add(*this, native);
  has_aliases_ = true;
  if (lane()) return;
  for (Stream* alias : aliases.With(*this)) {
    if (!shared) shared = alias->lane();
  }
  if (!shared) return;
  if (shared->capture().native()) OwnQueue().PauseUnused();
  SetLane(shared.get());
}

bool Stream::EnterLane(Lane& lane) {
  Aliases& aliases = Aliases::Of(device());
  const std::lock_guard guard(aliases.lock());
  if (this->lane()) return false;
  const std::vector<Stream*> streams = aliases.With(*this);
  try {
    for (Stream* stream : streams) {
      stream->SetLane(&lane);
      if (lane.capture().native()) stream->OwnQueue().Pause();
    }
  } catch (const std::exception&) {
    for (Stream* stream : streams) stream->StopCapturing();
    throw;
  }
  return true;
}

void Stream::LeaveLane() {
  Aliases& aliases = Aliases::Of(device());
  const std::lock_guard guard(aliases.lock());
  for (Stream* stream : aliases.With(*this)) stream->StopCapturing();
}

void Stream::StopCapturing() noexcept {
  if (Queue* queue = queue_.load(); !queue->stale()) queue->Unpause();
  SetLane(nullptr);
}

void Stream::RefuseIfCapturing() {
  if (const Ref<Lane> captured = lane())
    captured->capture().Refuse(
        id_.Name() + " is being captured, so its work has not run and cannot be waited for");
}

void Stream::SubmitObserved(Operation& operation, std::span<const Access> accesses,
                            const Notes* awaited) {
  if (const Ref<Lane> captured = lane()) {
    captured->capture().Add(*captured, operation, accesses);
    return;
  }
  Queue& queue = UsableQueue();
  FollowEarlierOwners(queue, accesses);
  ObserveOperation(id_, queue, operation.name(), accesses, awaited,
                   [&] { RecordingUses(queue, accesses, [&] { queue.Enqueue(operation); }); });
}

void Stream::FollowHome(Queue& queue, Resource& resource) {
  // An earlier owner in a capture has queued nothing.
  if (Ref<Marker> marker = resource.MarkerToFollow(queue); marker && marker->capture() == nullptr) {
    WaitOperation operation(std::move(marker));
    queue.Enqueue(operation);
  }
}

void Stream::RecordLastingUse(Resource& resource) {
  if (const Ref<Lane> captured = lane()) {
    captured->capture().Name(*captured, resource);
    return;
  }
  Queue& queue = UsableQueue();
  if (resource.MustFollowHome(queue)) FollowHome(queue, resource);
  resource.RecordUse(queue, Resource::kUntilRelease);
}

void Stream::CallHost(Ref<HostCall> call) {
  UsableQueue().EndEpochOfReleases();
  if (!Validating() || lane()) {
    Submit(HostCallOperation(std::move(call)));
    return;
  }
  const Precedence earlier = NotesOf(id_).precedence;
  Submit(HostCallOperation(ValidateHostCall(call, earlier)));
  if (CallbackData* data = call->data()) data->set_released_after(earlier);
}

Recorded Stream::Record(bool timed) {
  if (const Ref<Lane> captured = lane()) return {.point = {captured->Mark(0)}};
  Queue& queue = UsableQueue();
  Notes notes = Observing() ? ObserveRecord(id_, queue) : Notes();
  return {Point::Record(queue, timed), std::move(notes)};
}

void Stream::Follow(const Recorded& record) {
  const Ref<Lane> captured = lane();
  if (Capture* capture = captured ? &captured->capture() : record.point.marker->capture()) {
    capture->Follow(*this, record);
    return;
  }
  UsableQueue().EndEpochOfReleases();
  record.point.marker->device().RequireCallable();
  WaitOperation operation(record.point.marker);
  if (Observing()) {
    SubmitObserved(operation, {}, &record.notes);
  } else {
    Submit(std::move(operation));
  }
}

bool Stream::Idle() {
  RefuseIfCapturing();
  Queue& queue = UsableQueue();
  const Notes notes = Observing() ? NotesOf(id_) : Notes();
  const Queue::Progress progress = queue.Query();
  if (progress.idle && Observing()) ObserveEnded(notes);
  if (progress.failure) throw Error(*progress.failure);
  if (const auto poison = progress.idle ? queue.poison() : std::nullopt) throw Error(*poison);
  return progress.idle;
}

void Stream::Synchronize(const Deadline& deadline) {
  RefuseIfCapturing();
  Capture::CheckModes(device());
  device().RequireCallable();
  Queue& queue = OwnQueue();
  Queue::Outcome outcome{};
  ObserveHostWait([&] { return NotesOf(id_); }, deadline, [&] { outcome = queue.Await(deadline); });
  queue.Report(outcome);
}

void* Stream::Native() {
  if (const Ref<Lane> captured = lane(); captured && !captured->capture().native()) {
    device().Fail(POLYDEV_INVALID_STATE,
                  "its driver does not capture, so work that is launched on the native stream "
                  "would be missing from the replays; use polydev_call_native");
  }
  RequireNativeStreams(device());
  polydev_plugin_stream* handle = UsableQueue().handle();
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
  ObserveHostWait([&] { return NotesOfAll(&device); }, deadline,
                  [&] { outcomes = queues.Await(deadline); });
  device.RequireUsable();
  queues.Report(outcomes);
}

}  // namespace polydev::core
