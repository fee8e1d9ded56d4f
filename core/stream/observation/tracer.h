// Turns queued work into slices of the trace.
//
// A slice shows when the work ran, not when it was submitted: each operation is put between two
// timed fences, and is written once they have completed. A device's own clock is tied to the
// host's at the first such fence, which is taken to be reached as soon as it was submitted.
#ifndef POLYDEV_CORE_STREAM_OBSERVATION_TRACER_H_
#define POLYDEV_CORE_STREAM_OBSERVATION_TRACER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "core/base/lock.h"
#include "core/stream/fence/fence.h"
#include "core/trace/trace_file.h"
#include "core/validate/validator.h"

namespace polydev::core {

// One operation, or one record of an event.
struct Span {
  uint64_t stream;
  std::string name;
  std::string range;
  uint64_t bytes = 0;
  Clock::time_point submitted = Clock::now();
  Ref<Fence> begin;
  Ref<Fence> end;                          // The same as `begin` for the record of an event.
  std::shared_ptr<Span> awaited;           // For a wait: that record.
  std::optional<Clock::time_point> began;  // Set once the span is written.
};

class Tracer {
 public:
  static Tracer& Get();

  // Make a span, record its `begin`, queue the work, record its `end`, and then add it.
  static std::shared_ptr<Span> NewSpan(const StreamId& stream, const char* name);
  void Add(const StreamId& stream, std::shared_ptr<Span> span);

  // Writes the spans that have ended. Call it when the host has waited for some.
  void Collect() noexcept;

  void Released(const StreamId& stream) noexcept;

 private:
  struct Pending {
    std::deque<std::shared_ptr<Span>> spans;
    Clock::time_point written_until;
    bool released = false;
  };
  // A moment that is known on both a device's clock and the host's.
  struct Anchor {
    Ref<Fence> fence;
    Clock::time_point time;
  };

  // Writes the stream's spans that have ended, and forgets the stream if that was all.
  void Drain(uint64_t stream) REQUIRES(lock_);
  void WriteFirst(Pending& pending) REQUIRES(lock_);
  void Write(Span& span, Pending& pending) REQUIRES(lock_);
  Clock::time_point TimeOf(const Ref<Fence>& fence, Clock::time_point submitted) REQUIRES(lock_);
  static void AtExit(void* tracer);

  Lock lock_;
  bool exit_call_registered_ GUARDED_BY(lock_) = false;
  std::map<uint64_t, Pending> streams_ GUARDED_BY(lock_);
  std::set<uint64_t> busy_ GUARDED_BY(lock_);  // The streams that have spans.
  std::map<const Device*, Anchor> anchors_ GUARDED_BY(lock_);
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_OBSERVATION_TRACER_H_
