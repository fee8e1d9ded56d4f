// Waiting for drivers that have no timed wait, and stopping before the process exits.
#ifndef POLYDEV_BACKENDS_COMMON_DRIVER_WAITING_H_
#define POLYDEV_BACKENDS_COMMON_DRIVER_WAITING_H_

#include <chrono>
#include <functional>

namespace polydev::backend::driver {

// Asks until `done` is true, and returns false if it is not by the end of `most`.
bool PollUntil(const std::function<bool()>& done,
               std::chrono::nanoseconds most = std::chrono::nanoseconds::max());

// Call it once, from `init`.
void WatchForExit();

// Work outside any hook. The process waits a moment for it before it exits, and allows none after.
class Activity {
 public:
  Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  bool allowed() const { return allowed_; }

 private:
  bool allowed_;
};

}  // namespace polydev::backend::driver

#endif  // POLYDEV_BACKENDS_COMMON_DRIVER_WAITING_H_
