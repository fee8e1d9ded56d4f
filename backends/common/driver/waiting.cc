#include "backends/common/driver/waiting.h"

#include <atomic>
#include <thread>
#include "backends/common/hook.h"

namespace polydev::backend::driver {
namespace {

using namespace std::chrono_literals;

constinit std::atomic<bool> exiting = false;
constinit std::atomic<int> activities = 0;

bool Enter() {
  ++activities;
  return !exiting;
}

}  // namespace

bool PollUntil(const std::function<bool()>& done, std::chrono::nanoseconds most) {
  const auto start = std::chrono::steady_clock::now();
  while (!done()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited >= most) return false;
    // A sleep takes 60 us at least. From then on it adds under 2% to the wait.
    if (waited < 4ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 128, 1ms));
    }
  }
  return true;
}

void WatchForExit() {
  const auto stop = [](void* /*data*/) {
    exiting = true;
    PollUntil([] { return activities == 0; }, 1s);
  };
  if (const polydev_status status = Host().at_exit(stop, nullptr); status != POLYDEV_OK)
    throw Failure(status, "at_exit failed");
}

Activity::Activity() : allowed_(Enter()) {}
Activity::~Activity() { --activities; }

}  // namespace polydev::backend::driver
