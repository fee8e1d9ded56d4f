// Turns queued work into slices of the trace.
//
// A slice shows when the work ran, not when it was submitted: each operation is put between two
// timed points, and is written once they have completed. A device's own clock is tied to the
// host's at the first such point, which is taken to be reached as soon as it was submitted.
#ifndef POLYDEV_CORE_STREAM_TRACER_H_
#define POLYDEV_CORE_STREAM_TRACER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/base/lock.h"
#include "core/stream/point.h"
#include "core/trace/trace_file.h"
#include "core/validate/validator.h"

namespace polydev::core {

struct Span {
  uint64_t stream;
  std::string name;
  std::string range;
  uint64_t bytes = 0;
  Clock::time_point submitted = Clock::now();
  Point begin;
  Point end;                               // The same as `begin` for the record of an event.
  std::shared_ptr<Span> awaited;           // For a wait: that record.
  std::optional<Clock::time_point> began;  // Once it is written.
};

class Tracer {
 public:
  static Tracer& Get();

  // Record `begin`, queue the work, record `end`, then add it.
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
  struct Anchor {
    Point point;
    Clock::time_point time;
  };

  // These need `lock_`.
  void Drain(Pending& pending, const Span* last = nullptr);
  void Write(Span& span, Pending& pending);
  Clock::time_point TimeOf(const Point& point, Clock::time_point submitted);
  static void AtExit(void* tracer);

  Lock lock_;
  bool exit_call_registered_ = false;
  std::map<uint64_t, Pending> streams_;
  std::map<const Device*, Anchor> anchors_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_TRACER_H_
