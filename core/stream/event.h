// A public event: a name for the fence of its latest record.
#ifndef POLYDEV_CORE_STREAM_EVENT_H_
#define POLYDEV_CORE_STREAM_EVENT_H_

#include <cstdint>
#include <optional>

#include "core/base/lock.h"
#include "core/base/ref.h"
#include "core/stream/fence/fence.h"
#include "core/stream/stream.h"

namespace polydev::core {

// Recording an event again gives it a new fence. Waits that were made earlier keep the old one.
class Event final : public RefCounted {
 public:
  explicit Event(bool timed) : timed_(timed) {}
  static Ref<Event> Wrap(Device& device, void* native, uint32_t flags);

  // Each collective gives out an event, so their memory is recycled, except under validation.
  static void* operator new(size_t size);
  static void operator delete(void* memory) noexcept;

  void Record(Stream& stream) { Set(stream.Record(timed_)); }
  void Set(EventRecord record);
  // The record's fence is null if the event has never been recorded.
  EventRecord Snapshot();

  // These three throw the error of the work before the record.
  bool Done() {
    // The lock costs less than taking a reference, and a query does not block.
    const LockGuard guard(lock_);
    Fence* fence = record_.fence.get();
    if (fence == nullptr) return true;
    RefuseIfCaptured(*fence);
    if (!fence->Done()) return false;
    ObserveEnded(record_.precedence);
    fence->ThrowFailure();
    return true;
  }
  void Synchronize(const Deadline& deadline);
  // Returns nanoseconds, or nothing while either event is pending.
  static std::optional<int64_t> Elapsed(Event& start, Event& end);

  void* Native();

 private:
  static void RefuseIfCaptured(const Fence& fence) {
    if (Capture* capture = fence.capture()) [[unlikely]]
      capture->Refuse("the event was recorded in a capture, so it cannot be waited for or timed");
  }
  EventRecord TimedSnapshot(const char* which);

  Lock lock_;
  EventRecord record_ GUARDED_BY(lock_);
  const bool timed_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_EVENT_H_
