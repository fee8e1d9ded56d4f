// The file of POLYDEV_TRACE, in Chrome's trace event format, which Perfetto opens too.
//
// Events are written as they come, so memory does not grow with the run. Each write ends with the
// closing brackets, which the next one overwrites: between writes the file is whole.
#ifndef POLYDEV_CORE_TRACE_TRACE_FILE_H_
#define POLYDEV_CORE_TRACE_TRACE_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/lock.h"
#include "core/base/wait.h"

namespace polydev::core {

// A row of the viewer: a thread of the process, or a stream.
struct TraceTrack {
  static TraceTrack OfThisThread();
  static TraceTrack OfStream(uint64_t number);

  uint64_t id;
};

class TraceFile {
 public:
  // Opens this process's file at the first call, and throws if it cannot.
  static TraceFile& Get();

  void NameTrack(TraceTrack track, std::string_view name);

  struct Details {
    uint64_t bytes = 0;
    std::string_view range;  // The caller's named range that it was submitted in.
    std::string_view note;
  };
  void Slice(TraceTrack track, std::string_view name, Clock::time_point begin,
             Clock::time_point end, const Details& details);
  void Instant(TraceTrack track, std::string_view name, Clock::time_point time,
               const Details& details);

  // An arrow between the slices that hold these two moments.
  void Flow(TraceTrack from, Clock::time_point start, TraceTrack to, Clock::time_point end);

  // Ranges of this thread, which nest.
  void Begin(std::string_view name);
  void End();

  void Flush();

 private:
  void Open();
  // Starts an event, with the comma before it. These need `lock_`.
  void Start(std::string_view phase, TraceTrack track, std::string_view name,
             Clock::time_point time);
  void Finish(const Details& details);
  void Write();

  Lock lock_;
  bool opened_ = false;
  int file_ = -1;  // Also after a write has failed.
  std::string path_;
  std::string process_;
  std::string buffer_;
  uint64_t written_ = 0;
  uint64_t flows_ = 0;
};

// POLYDEV_TRACE with %r, %p and %% replaced. Throws if it has another % sequence.
std::string ExpandTracePath(std::string_view pattern);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_TRACE_TRACE_FILE_H_
