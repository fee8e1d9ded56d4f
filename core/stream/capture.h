// What streams know of a graph's capture, which core/graph implements.
//
// A stream that captures has a lane: a queue whose epochs are all reached only when the capture
// ends. With the lanes as homes, the allocator reuses memory within a graph by its usual rules.
#ifndef POLYDEV_CORE_STREAM_CAPTURE_H_
#define POLYDEV_CORE_STREAM_CAPTURE_H_

#include <span>
#include <string_view>
#include <thread>
#include "core/stream/observation.h"
#include "core/stream/point.h"
#include "core/stream/queue.h"

namespace polydev::core {

class Lane;
class Stream;

// One record of an event.
struct Recorded {
  Point point;
  Notes notes;
};

class Capture : public RefCounted {
 public:
  // That which this thread began on the device or, if that is null, on any. Null if there is none.
  static Ref<Capture> BegunByThisThread(const Device* device);
  static bool AnyUnderWay();
  // Call it before what the modes bar: waiting for the device's work, or giving it back memory.
  static void CheckModes(const Device& device);

  Device& device() const { return device_; }
  uint32_t mode() const { return mode_; }
  bool native() const { return Has(device_.tables().graph); }
  bool begun_by_this_thread() const { return thread_ == std::this_thread::get_id(); }

  virtual uint64_t pool_id() const = 0;
  virtual void Add(Lane& lane, Operation& operation, std::span<const Access> accesses) = 0;
  // Work that Polydev does not see uses it.
  virtual void Name(Lane& lane, Resource& resource) = 0;
  // The stream or the record, or both, are this capture's.
  virtual void Follow(Stream& stream, const Recorded& record) = 0;
  // Throws, and spoils the capture unless it has ended.
  [[noreturn]] virtual void Refuse(std::string_view why) = 0;

 protected:
  Capture(Device& device, uint32_t mode) : device_(device), mode_(mode) {}

  // It is under way between these two.
  void Register();
  void Unregister() noexcept;

 private:
  Device& device_;
  const uint32_t mode_;
  const std::thread::id thread_ = std::this_thread::get_id();
};

class Lane : public Queue {
 public:
  Capture& capture() const { return *capture_; }

  // A buffer through which operations pass their data, so that a graph needs only one. Whoever
  // takes it has it alone. It is null at first.
  Ref<RefCounted> TakeStage() { return KeepStage({}); }
  Ref<RefCounted> KeepStage(Ref<RefCounted> stage) {
    const std::lock_guard guard(stage_lock_);
    return std::exchange(stage_, std::move(stage));
  }

 protected:
  explicit Lane(Capture& capture) : Queue(capture.device()), capture_(&capture) {}

 private:
  const Ref<Capture> capture_;
  Lock stage_lock_;
  Ref<RefCounted> stage_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_CAPTURE_H_
