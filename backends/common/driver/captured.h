// What a graph has beside the driver's own object: its host functions, and the pinned memory
// through which it copies pageable memory.
#ifndef POLYDEV_BACKENDS_COMMON_DRIVER_CAPTURED_H_
#define POLYDEV_BACKENDS_COMMON_DRIVER_CAPTURED_H_

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>
#include "backends/common/driver/host_calls.h"

namespace polydev::backend::driver {

class Captured {
 public:
  // As HostCalls::Queue, for a stream that captures.
  void AddCall(Stream& stream, std::function<polydev_status()> function, bool always);

  // Launches the graph so that its host functions count as that stream's.
  void Launch(Stream& stream, HostCalls& calls, Graph& graph);

  std::atomic<bool> has_collective = false;

  // Its users hold `mutex`.
  std::mutex mutex;
  std::vector<polydev_plugin_stream*> streams;            // While it is being captured.
  std::map<const polydev_plugin_stream*, void*> staging;  // Their work may run at the same time.

 private:
  struct Call {
    Captured& owner;
    std::function<polydev_status()> function;
    bool always;
  };
  // The replay comes behind a failure, or none is under way.
  static constexpr polydev_status kSkipping = POLYDEV_NOT_READY;

  std::deque<Call> calls_;
  std::atomic<polydev_status> outcome_ = kSkipping;  // Of the replay that is under way.
};

}  // namespace polydev::backend::driver

#endif  // POLYDEV_BACKENDS_COMMON_DRIVER_CAPTURED_H_
