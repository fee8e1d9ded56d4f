// A stream's host functions, whose failure a driver cannot be told of. So each stream and event
// keeps which calls come before it, on any stream, and its outcome is the first failure among them.
// Later host functions are skipped after a failure, and so is the device's work that is queued once
// the failure is known. What the driver already holds by then still runs.
#ifndef POLYDEV_BACKENDS_COMMON_DRIVER_HOST_CALLS_H_
#define POLYDEV_BACKENDS_COMMON_DRIVER_HOST_CALLS_H_

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>
#include "backends/common/driver/objects.h"

namespace polydev::backend::driver {

// The calls of one stream, from one resumption to the next. They count from 1.
struct Track {
  std::atomic<uint64_t> ended = 0;
  std::atomic<uint64_t> failed_call = UINT64_MAX;
  std::atomic<polydev_status> failure = POLYDEV_OK;
};

// The calls before a point.
class Past {
 public:
  bool empty() const { return marks_.empty(); }
  bool Pending() const;
  // Of those that have ended.
  polydev_status Outcome() const;

  void Add(const std::shared_ptr<Track>& track, uint64_t calls);
  // Without `failures`, the calls only come first, and their failures do not count.
  void Add(const Past& other, bool failures);
  void ForgetSuccesses();

 private:
  struct Mark {
    std::shared_ptr<Track> track;
    uint64_t calls;
    uint64_t counted;  // How many of those calls pass on a failure.
  };

  void Add(const Mark& mark);

  std::vector<Mark> marks_;  // Sorted by track.
};

class HostCalls {
 public:
  // These three take no lock on a stream that has none in its past.
  Past past() { return any_.load(std::memory_order_acquire) ? Snapshot() : Past(); }
  bool Pending() { return any_.load(std::memory_order_acquire) && Snapshot().Pending(); }
  bool Failed() { return any_.load(std::memory_order_acquire) && HasFailed(); }

  // With `always`, an earlier failure does not skip it.
  void Queue(Stream& stream, std::function<polydev_status()> function, bool always);
  void Follow(const Past& other, bool failures);
  void Resume();

 private:
  struct Call {
    std::function<polydev_status()> function;
    Past before;
    std::shared_ptr<Track> track;
    uint64_t number;
  };

  static void Run(void* call);
  Past Snapshot();
  bool HasFailed();

  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  Past past_;
  std::shared_ptr<Track> track_;
  uint64_t queued_ = 0;     // On `track_`.
  std::deque<Call> calls_;  // Kept here, since a driver skips them once its device is lost.
};

}  // namespace polydev::backend::driver

#endif  // POLYDEV_BACKENDS_COMMON_DRIVER_HOST_CALLS_H_
