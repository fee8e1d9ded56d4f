// A stream: what the program holds, and the one point through which all work reaches a device.
//
// Work on one stream runs in the order of the calls, and streams are independent of each other
// unless one waits for another's event. Any thread may use a stream, and several may at once.
//
// A Stream itself only chooses the sink that its calls go to (see sink/sink.h). Its queue does the
// work, and outlives it until that work has ended.
#ifndef POLYDEV_CORE_STREAM_STREAM_H_
#define POLYDEV_CORE_STREAM_STREAM_H_

#include <array>
#include <atomic>
#include <concepts>
#include <cstdint>
#include <span>
#include <utility>

#include "core/base/lock.h"
#include "core/base/ref.h"
#include "core/device/device.h"
#include "core/stream/capture/capture.h"
#include "core/stream/observation/observation.h"
#include "core/stream/sink/stream_queue.h"
#include "core/validate/handles.h"

namespace polydev::core {

class Stream final : public RefCounted, public Quarantined {
 public:
  struct Options {
    int32_t priority;
    Audience audience = Audience::kProgram;
    // Whether a worker runs it even if the device has native streams. That suits the host's work.
    bool emulated = false;
  };
  static Ref<Stream> Create(Device& device, const Options& options);
  static Ref<Stream> Wrap(Device& device, void* native, uint32_t flags);

  Device& device() const { return *id_.device; }
  const StreamId& id() const { return id_; }
  int32_t priority() const { return options_.priority; }

  // The submission point. `accesses` are all the memory and objects that the operation uses. This
  // and the next four commit when they return: if one throws, it has queued nothing.
  template <std::derived_from<Operation> Op, class Accesses = std::array<Access, 0>>
  [[gnu::always_inline]] void Submit(Op&& operation, Accesses accesses = {}) {
    if (Observing() || may_capture()) [[unlikely]] {
      Op moved(std::forward<Op>(operation));  // See SubmitInline for why these are copies.
      SubmitToSink(moved, Accesses(accesses));
      return;
    }
    UsableQueue().SubmitInline(std::forward<Op>(operation), accesses);
  }
  void CallHost(const Ref<CallersFunction>& call);
  EventRecord Record(bool timed);
  void EnqueueWait(const EventRecord& record, Edge edge);
  // Counts all that is queued here until the resource's last release as a use of it.
  void RecordLastingUse(Resource& resource);

  // For a call that submits several times. Calls `rest` once the first part is queued, and makes
  // its failure the stream's, so that the call still succeeds. A capture is spoiled instead.
  template <class Rest>
  void AfterCommit(const Rest& rest) {
    try {
      rest();
    } catch (const std::exception&) {
      FailAfterCommit(CurrentError());
    }
  }
  void FailAfterCommit(const Error& error);
  // Like Record, but a driver's refusal is the stream's failure.
  EventRecord RecordAfterCommit();

  // Throws if the device is lost, or was left behind by a fork.
  StreamQueue& UsableQueue() {
    device().RequireUsable();
    return queue();
  }
  StreamQueue& queue() {
    StreamQueue* present = queue_.load(std::memory_order_acquire);
    if (present->stale()) [[unlikely]]
      return RestartAfterFork();
    return *present;
  }

  // Null unless the stream captures. The first is a cheaper test, which may err towards true.
  bool may_capture() const { return may_capture_.load(std::memory_order_relaxed); }
  Ref<CaptureQueue> capture_queue();
  // Both also act on the other streams of the same native stream. The first returns false if the
  // stream captures already.
  bool StartCapturing(CaptureQueue& captured);
  void StopCapturing();

  // Both throw the error of the queued work; only Synchronize clears it.
  bool IsIdle();
  void Synchronize(const Deadline& deadline);

  // Gives the program the vendor's own handle, which exposes the stream (see native_executor.h).
  void* Native();
  // Tells validation which native stream this is, without exposing it.
  void IdentifyNative();

 private:
  Stream(Device& device, const Options& options, bool wrapped);
  ~Stream() override;

  // Calls `use` with the stream's present sink.
  template <class Use>
  auto WithSink(const Use& use);
  void SubmitToSink(Operation& operation, std::span<const Access> accesses);

  void StartQueue();
  [[gnu::cold]] StreamQueue& RestartAfterFork();
  void* FindNative();
  void JoinAliases(void* native);
  void SetCaptureQueue(CaptureQueue* captured) noexcept;
  void StopCapturingAlone() noexcept;
  void RefuseIfCapturing();

  const StreamId id_;
  std::atomic<StreamQueue*> queue_ = nullptr;  // The device's DeviceQueues owns it.
  std::atomic<bool> may_capture_ = false;
  std::atomic<bool> has_aliases_ = false;  // Or may get some.
  const bool wrapped_;
  const Options options_;
  Lock lock_;  // Also held for a restart.
  Ref<CaptureQueue> capture_queue_ GUARDED_BY(lock_);
};

// Throws unless the device's streams and events have native objects that can be reached.
void RequireNativeStreams(const Device& device);

// Waits for all of the device's streams, the groups' own included, and then reports one error.
void SynchronizeDevice(Device& device, const Deadline& deadline);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_STREAM_H_
