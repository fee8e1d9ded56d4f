// The file of POLYDEV_TRACE, in Chrome's trace event format, which Perfetto opens too.
#ifndef POLYDEV_CORE_TRACE_TRACE_FILE_H_
#define POLYDEV_CORE_TRACE_TRACE_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/lock.h"
#include "core/base/wait.h"

namespace polydev::core {

// One row in the trace viewer: a thread of the process, or a stream.
struct TraceTrack {
  static TraceTrack OfThisThread();
  static TraceTrack OfStream(uint64_t number);

  uint64_t id;
};

// Writes this process's trace. Events gather in a small buffer, which goes to the file when it is
// full and at each Flush, so memory does not grow with the run. Each write ends with the JSON's
// closing brackets, and the next write starts on top of them. The file is therefore valid between
// writes, even if the process is killed. If a write fails, the trace ends with an error in the log,
// and the program goes on. Thread-safe.
class TraceFile {
 public:
  // The first call creates the file, and throws if it cannot. A forked child gets its own file.
  static TraceFile& Get();

  void NameTrack(TraceTrack track, std::string_view name);

  // What the viewer shows for a selected event. Members that are zero or empty are left out.
  struct Details {
    uint64_t bytes = 0;
    std::string_view range;  // The named range in which the operation was submitted.
    std::string_view note;
  };
  // A slice is a bar on a track, and an instant is a mark without a length.
  void Slice(TraceTrack track, std::string_view name, Clock::time_point begin,
             Clock::time_point end, const Details& details);
  void Instant(TraceTrack track, std::string_view name, Clock::time_point time,
               const Details& details);

  // Draws an arrow from the slice that holds the moment `start` to the one that holds `end`.
  void Flow(TraceTrack from, Clock::time_point start, TraceTrack to, Clock::time_point end);

  // Begin and end a named range on the calling thread's track.
  void Begin(std::string_view name);
  void End();

  void Flush();

 private:
  // The functions below need `lock_` held.
  void Open();
  // Start appends an event's common fields to the buffer, and Finish closes the event.
  void Start(std::string_view phase, TraceTrack track, std::string_view name,
             Clock::time_point time);
  void Finish(const Details& details);
  // Empties the buffer into the file. WriteBuffer sets errno and returns false if that fails.
  bool WriteBuffer();
  void Write();

  Lock lock_;  // Guards all members.
  bool opened_ = false;
  int file_ = -1;  // -1 again once a write has failed.
  std::string path_;
  std::string process_;  // The process id, as text.
  std::string buffer_;
  uint64_t written_ = 0;  // The offset of the closing brackets.
  uint64_t flows_ = 0;    // How many arrows have been drawn.
};

// Replaces %r (the rank), %p (the process id) and %% in `pattern`. Throws for any other % sequence.
std::string ExpandTracePath(std::string_view pattern);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_TRACE_TRACE_FILE_H_
