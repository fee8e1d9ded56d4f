// A stream, and the one point through which all work reaches it.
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
#include "core/stream/capture.h"
#include "core/stream/observation.h"
#include "core/stream/operation.h"
#include "core/stream/point.h"
#include "core/stream/queue.h"
#include "core/stream/resource.h"
#include "core/validate/handles.h"

namespace polydev::core {

class Stream final : public RefCounted, public Quarantined {
 public:
  static Ref<Stream> Create(Device& device, int32_t priority);
  static Ref<Stream> Wrap(Device& device, void* native, uint32_t flags);

  Device& device() const { return *id_.device; }
  const StreamId& id() const { return id_; }
  int32_t priority() const { return priority_; }

  // The submission point. Whatever must see every operation attaches here. It is inlined, and takes
  // the operation's own type, so that on a native stream all of it can stay in registers; for the
  // same reason, only copies have their address taken.
  template <std::derived_from<Operation> Op, class Accesses = std::array<Access, 0>>
  [[gnu::always_inline]] void Submit(Op&& operation, Accesses accesses = {}) {
    if (Observing() || may_capture()) [[unlikely]] {
      Op observed(std::forward<Op>(operation));
      SubmitObserved(observed, Accesses(accesses), nullptr);
      return;
    }
    Queue& queue = UsableQueue();
    FollowEarlierOwners(queue, accesses);
    RecordingUses(queue, accesses, [&]() __attribute__((always_inline)) {
      if (queue.handle() != nullptr) {
        operation.Run(queue);
      } else {
        Op queued(std::forward<Op>(operation));
        queue.Enqueue(queued);
      }
    });
  }

  // Counts all that is queued here until the resource's last release as a use of it.
  void RecordLastingUse(Resource& resource);

  Queue& UsableQueue() {
    device().RequireUsable();
    return OwnQueue();
  }

  // Null unless it captures. The first is a cheaper test, which may err towards true.
  bool may_capture() const { return in_lane_.load(std::memory_order_relaxed); }
  Ref<Lane> lane();
  // Both also act on the other streams of the same native one. False if it has a lane already.
  bool EnterLane(Lane& lane);
  void LeaveLane();

  void CallHost(Ref<HostCall> call);
  Recorded Record(bool timed);
  void Follow(const Recorded& record);

  // Both throw the error of the queued work; only Synchronize clears it.
  bool Idle();
  void Synchronize(const Deadline& deadline);

  void* Native();

 private:
  void JoinAliases(void* native);
  void SetLane(Lane* lane) noexcept;
  void StopCapturing() noexcept;
  void RefuseIfCapturing();
  void SubmitObserved(Operation& operation, std::span<const Access> accesses, const Notes* awaited);

  template <class Accesses, class Enqueue>
  [[gnu::always_inline]] static void RecordingUses(Queue& queue, Accesses& accesses,
                                                   const Enqueue& enqueue) {
    try {
      enqueue();
    } catch (...) {
      RecordUses(queue, accesses);  // A part of it may have been queued.
      throw;
    }
    RecordUses(queue, accesses);
  }
  template <class Accesses>
  [[gnu::always_inline]] static void RecordUses(Queue& queue, Accesses& accesses) {
    ForEachResource(accesses, [&](Resource& resource) __attribute__((always_inline)) {
      resource.RecordUse(queue, queue.epoch());
    });
  }

  template <class Accesses>
  [[gnu::always_inline]] static void FollowEarlierOwners(Queue& queue, Accesses& accesses) {
    ForEachResource(accesses, [&](Resource& resource) __attribute__((always_inline)) {
      if (resource.MustFollowHome(queue)) [[unlikely]]
        FollowHome(queue, resource);
    });
  }
  [[gnu::cold]] static void FollowHome(Queue& queue, Resource& resource);

  template <size_t kCount, class Visit>
  [[gnu::always_inline]] static void ForEachResource(std::array<Access, kCount>& accesses,
                                                     const Visit& visit) {
    static_assert(kCount <= 2, "pass a span");
    if constexpr (kCount > 0) {
      if (Resource* resource = std::get<0>(accesses).range.resource) visit(*resource);
    }
    if constexpr (kCount > 1) {
      if (Resource* resource = std::get<1>(accesses).range.resource) visit(*resource);
    }
  }
  template <class Visit>
  static void ForEachResource(std::span<const Access> accesses, const Visit& visit) {
    for (const Access& access : accesses) {
      if (access.range.resource != nullptr) visit(*access.range.resource);
    }
  }

  Stream(Device& device, int32_t priority, bool wrapped);
  ~Stream() override;

  Queue& OwnQueue() {
    Queue* queue = queue_.load(std::memory_order_acquire);
    if (queue->stale()) [[unlikely]]
      return RestartAfterFork();
    return *queue;
  }
  [[gnu::cold]] Queue& RestartAfterFork();
  void StartQueue();

  const StreamId id_;
  std::atomic<Queue*> queue_ = nullptr;  // The device's DeviceQueues owns it.
  const int32_t priority_;
  const bool wrapped_;
  std::atomic<bool> in_lane_ = false;
  std::atomic<bool> has_aliases_ = false;  // Or may get some.
  Lock lock_;                              // For `lane_`, and for a restart.
  Ref<Lane> lane_;
};

// Throws unless the device's streams and events have native objects that can be reached.
void RequireNativeStreams(const Device& device);

void SynchronizeDevice(Device& device, const Deadline& deadline);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_STREAM_H_
