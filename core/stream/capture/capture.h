// What streams know of a graph's capture, which core/graph implements.
//
// A stream that captures sends its calls to a CaptureQueue, whose epochs are all reached only when
// the capture ends. With those queues as the homes of its buffers, the allocator reuses memory
// within a graph by its usual rules.
#ifndef POLYDEV_CORE_STREAM_CAPTURE_CAPTURE_H_
#define POLYDEV_CORE_STREAM_CAPTURE_CAPTURE_H_

#include <string_view>
#include <thread>
#include <utility>

#include "core/stream/queue/queue.h"
#include "core/stream/queue/resource.h"
#include "core/stream/sink/sink.h"

namespace polydev::core {

class Stream;

// One capture, from its beginning to its end. Any number of a device's streams may join it.
class Capture : public RefCounted {
 public:
  // The capture that this thread began on the device or, if that is null, on any. May be null.
  static Ref<Capture> BegunByThisThread(const Device* device);
  static bool AnyUnderWay();
  // Throws if a capture's mode bars this thread from waiting for the device's work, or from giving
  // it back memory.
  static void CheckModes(const Device& device);

  Device& device() const { return device_; }
  uint32_t mode() const { return mode_; }
  // Whether the driver captures too, so that the graph will be the driver's.
  bool native() const { return Has(device_.tables().graph); }
  bool begun_by_this_thread() const { return thread_ == std::this_thread::get_id(); }

  virtual bool ended() const = 0;
  // The allocator's pool that the capture's buffers come from.
  virtual uint64_t pool_id() const = 0;
  // The capture learns of each buffer that is allocated for one of its streams, and of its release.
  virtual void NoteAllocation(const MemoryRange& range) = 0;
  virtual void NoteRelease(const Resource& buffer) noexcept = 0;

  // Makes `stream`, which does not capture, join by waiting for a record of this capture.
  virtual void Join(Stream& stream, const EventRecord& record) = 0;
  // Throws, and spoils the capture unless it has ended.
  [[noreturn]] virtual void Refuse(std::string_view why) = 0;

 protected:
  Capture(Device& device, uint32_t mode) : device_(device), mode_(mode) {}

  // The capture counts as under way between these two calls.
  void Register();
  void Unregister() noexcept;

 private:
  Device& device_;
  const uint32_t mode_;
  const std::thread::id thread_ = std::this_thread::get_id();
};

// One stream's part in a capture.
class CaptureQueue : public Queue, public Sink {
 public:
  Capture& capture() const { return *capture_; }

  // A buffer through which operations pass their data, so that a graph needs only one. Whoever
  // takes it has it alone until giving it back. It is null at first.
  Ref<RefCounted> TakeStage() { return KeepStage({}); }
  Ref<RefCounted> KeepStage(Ref<RefCounted> stage) {
    const LockGuard guard(stage_lock_);
    return std::exchange(stage_, std::move(stage));
  }

 protected:
  explicit CaptureQueue(Capture& capture) : Queue(capture.device()), capture_(&capture) {}

 private:
  const Ref<Capture> capture_;
  Lock stage_lock_;
  Ref<RefCounted> stage_ GUARDED_BY(stage_lock_);
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_CAPTURE_CAPTURE_H_
