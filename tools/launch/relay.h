// Copying the ranks' output, and the launcher's own messages, to one destination.
#ifndef POLYDEV_TOOLS_LAUNCH_RELAY_H_
#define POLYDEV_TOOLS_LAUNCH_RELAY_H_

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>
#include "tools/launch/labeller.h"
#include "tools/launch/system.h"

namespace polydev::launch {

// Writes to standard output or standard error on a thread of its own, because the reader may stall
// for any time and signals must be passed on meanwhile.
//
// A rank should notice no more than it would without a relay. It gets a terminal if the destination
// is one, so that it does not buffer its lines. It blocks when the reader is slow, and it gets
// SIGPIPE when the reader has gone.
class Relay {
 public:
  // `on_error` is called on the relay's thread with the errno of the first write that fails for
  // another reason than a reader that has gone.
  Relay(int destination, std::function<void(int)> on_error);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  // Waits until every writer has closed its end and all output is written.
  ~Relay();

  // Returns the descriptor that a new writer is to write to. Call it before Start.
  File AddWriter(const std::string& label);
  void Start();

  // Queues one unlabelled line. Like the rest below, it never blocks.
  void Say(const std::string& line);
  // Gives the writers' terminals the destination's new size.
  void Resize();
  // Asks for all that has been written so far to be passed on, unfinished lines included.
  void Flush();

  bool flushed() const { return flushes_done_ == flushes_asked_; }
  // Whether every writer has closed its end and all output is written.
  bool idle() const { return idle_; }
  // The errno of the first write that failed, or 0.
  int error() const { return error_; }

 private:
  struct Source {
    File file;  // Empty once it has ended.
    size_t writer;
    size_t label_size;
  };

  void Run();
  void Wake();
  std::string TakeSaid();
  std::vector<Source*> AwaitInput();
  size_t Read(Source& source);
  void Drain();
  void Write(std::string_view text);
  void CloseSources();
  void CopySize(const Source& source) const;
  // The labeller's time stands still while a write blocks: a slow reader is no reason to break a
  // line.
  Clock::time_point Now() const { return Clock::now() - blocked_; }

  const int destination_;
  const bool to_terminal_;
  const std::function<void(int)> on_error_;
  const File wake_;

  // After Start, only the relay's thread uses these.
  Labeller labeller_;
  const size_t own_writer_ = labeller_.AddWriter("");
  std::vector<Source> sources_;
  Clock::duration blocked_{};
  bool reader_gone_ = false;

  std::mutex mutex_;
  std::string said_;  // Guarded by mutex_.
  std::atomic<uint32_t> flushes_asked_ = 0;
  std::atomic<uint32_t> flushes_done_ = 0;
  std::atomic<bool> resized_ = false;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> idle_ = false;
  std::atomic<int> error_ = 0;
  std::thread thread_;
};

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_RELAY_H_
