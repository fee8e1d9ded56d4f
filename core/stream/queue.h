// Where a stream's work goes: to the plugin (native_queue.h) or to a thread (worker_queue.h). A
// queue outlives its stream until that work has ended.
//
// Epochs. To know when an object may be freed, without paying for an event after each operation, a
// queue counts epochs. A use notes the present epoch, which is one plain load. Recording a marker
// ends the epoch, and when that marker completes, or the queue is found idle, the epoch is reached.
// An object that is released too early is held here until then. No thread watches for that moment:
// it is noticed by the next call that records, synchronises, releases or allocates. Once the work
// of a closed queue has ended, all epochs are reached.
#ifndef POLYDEV_CORE_STREAM_QUEUE_H_
#define POLYDEV_CORE_STREAM_QUEUE_H_

#include <polydev/plugin.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "core/base/lock.h"
#include "core/base/ref.h"
#include "core/device/device.h"
#include "core/stream/host_call.h"
#include "core/stream/marker.h"
#include "core/stream/operation.h"

namespace polydev::core {

class Queue : public RefCounted {
 public:
  Device& device() const { return device_; }

  // What operations pass to hooks. Null on a worker, where hooks finish before they return.
  polydev_plugin_stream* handle() const { return handle_; }

  // Whether it belongs to the process that this one was forked from. Its work is then dropped, and
  // its state may be half written: only `Reached` and `finished` may be called.
  bool stale() const { return generation_ != Generation(); }

  virtual void Enqueue(Operation& operation) = 0;

  // For an operation that is running.

  // Returns when earlier work has ended, so that the host can do its part in stream order. False
  // means that it failed, and the operation is to be skipped.
  virtual bool CatchUp() = 0;
  virtual void Follow(const Ref<Marker>& marker) = 0;
  virtual void CallHost(const Ref<HostCall>& call) = 0;
  // Keeps `object` until what the operation has handed to the plugin has ended.
  virtual void Keep(Ref<RefCounted> object) noexcept = 0;

  // For its stream.

  struct Progress {
    bool idle = false;
    std::optional<Error> failure;  // Only if idle.
  };
  virtual Progress Query() = 0;
  Ref<Marker> Mark(uint32_t flags);
  // Synchronising takes two steps, so that a device can wait for all its queues before it clears
  // the error of any. Await throws if the work is not seen to end; Report throws and clears its
  // error.
  struct Outcome {
    std::optional<Error> failure;
    uint64_t reports_before;
  };
  Outcome Await(const Deadline& deadline);
  void Report(const Outcome& outcome);
  // While the driver captures the native stream, it is neither asked nor marked. No work is added
  // then, so the marker from before stands for every epoch.
  void Pause();
  void PauseUnused() { paused_ = true; }  // For a new queue, whose stream captures already.
  void Unpause() noexcept;
  bool paused() const { return paused_.load(); }
  // Whether waiting for it is of no use, since its work is only being captured.
  virtual bool stands_still() const { return false; }

  // Its work may be about to go on from a result that is wrong. That is its error until it is
  // reported.
  void Poison(const Error& error);
  std::optional<Error> poison();

  // The stream is gone: nothing more is queued, and no call reaches a native stream but to destroy
  // it.
  void Close() noexcept;
  // Once it is closed and its work has ended: frees what it has, and returns true with its failure.
  Progress TryFinish() noexcept;

  // For objects that queued work uses.

  // Read it after the work is queued.
  uint64_t epoch() const { return epoch_.load(std::memory_order_acquire); }
  bool Reached(uint64_t epoch) const { return stale() || epoch <= reached(); }
  uint64_t reached() const { return reached_.load(); }
  bool finished() const { return stale() || finished_.load(); }
  // Looks without waiting, and sees to it that `epoch` will be reached. True means that it is, and
  // that what was held for it has been dropped. Like Collect, it may run a caller's release
  // function.
  bool Poll(uint64_t epoch) noexcept;

  // The present epoch, for memory that is released on this queue.
  uint64_t EpochOfRelease() {
    const uint64_t now = epoch();
    latest_release_.store(now, std::memory_order_relaxed);
    return now;
  }
  // Call it before queueing what may hold the queue for any length of time. The memory that was
  // released so far then does not wait for that, which could be a deadlock. Before every kernel
  // this would cost too much.
  void EndEpochOfReleases() noexcept {
    if (const uint64_t now = epoch(); latest_release_.load(std::memory_order_relaxed) == now)
      Poll(now);
  }

  // The earliest marker that says `epoch` is reached, or null if it is.
  Ref<Marker> MarkerFor(uint64_t epoch);

  void HoldUntil(uint64_t epoch, Ref<RefCounted> object) noexcept;
  // Drops the held objects whose time has come, and returns whether any are left.
  bool Collect() noexcept;

 protected:
  explicit Queue(Device& device) : device_(device) {}

  void set_handle(polydev_plugin_stream* handle) { handle_ = handle; }

  // Like HoldUntil with the present epoch, but records a marker only once many are held.
  void HoldLazily(Ref<RefCounted> object) noexcept;

  // Throws the failure of a marker that the host has waited for, as this queue's own.
  void TakeOverFailure(const Marker& marker) const;

  // Runs a host call on this thread, and throws its failure.
  void Invoke(HostCall& call) const;

 private:
  struct Pending {
    uint64_t epoch;
    Ref<Marker> marker;
  };
  // A marker for the end of an epoch or, if the queue was idle, how its work has ended.
  struct Fence {
    std::optional<Error> Failure() const;

    Ref<Marker> marker;
    std::optional<Error> failure;
  };
  using Held = std::multimap<uint64_t, Ref<RefCounted>>;

  virtual Ref<Marker> Record(uint32_t flags) = 0;
  virtual void Resume() = 0;
  virtual void OnClose() noexcept {}
  virtual void OnFinish() noexcept {}

  // These need `lock_`.
  Ref<Marker> MarkLocked(uint32_t flags);
  // Ends the epoch.
  Fence FenceLocked();
  void InsertLocked(uint64_t epoch, Ref<RefCounted> object) noexcept;

  // Releases outside the lock, since that may run a caller's code. Returns whether any are left.
  bool DropReached() noexcept;
  void AwaitIdleWithoutMarker() noexcept;

  Device& device_;
  polydev_plugin_stream* handle_ = nullptr;
  const uint32_t generation_ = Generation();
  std::atomic<uint64_t> epoch_ = 1;
  std::atomic<uint64_t> reached_ = 0;
  std::atomic<uint64_t> latest_release_ = 0;
  std::atomic<bool> finished_ = false;

  Lock lock_;
  uint64_t covered_ = 0;    // The last epoch that has been reached or has a marker.
  size_t held_lazily_ = 0;  // Since then.
  std::deque<Pending> pending_;
  Held held_;
  bool closed_ = false;
  Fence closing_fence_;  // Until its failure, if any, has been reported.
  std::atomic<bool> paused_ = false;
  Fence pausing_fence_;
  std::optional<Error> poison_;
  std::atomic<bool> poisoned_ = false;
  uint64_t reports_ = 0;
  std::atomic<int> dropping_ = 0;  // Threads that are releasing what was held.
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_QUEUE_H_
