// The parts of every wait: a deadline, a polling pace, and a wake-up signal.
#ifndef POLYDEV_CORE_BASE_WAIT_H_
#define POLYDEV_CORE_BASE_WAIT_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

namespace polydev::core {

using Clock = std::chrono::steady_clock;

// A point in time at which a wait gives up. Every wait in the core asks one for its next sleep, so
// this is also where a wait notices Ctrl-C and exit.
class Deadline {
 public:
  explicit Deadline(uint64_t timeout_ns);

  // Returns how long the next sleep may be, or 0 when the time is up. Throws if the process is
  // exiting or the thread's interrupt hook asks for that; sleeps are short so that both are
  // noticed.
  std::chrono::nanoseconds NextSleep() const;
  bool Expired() const { return NextSleep().count() == 0; }

  Clock::time_point start() const { return start_; }

  // The whole timeout, for messages: "1.5 s".
  std::string Describe() const;

 private:
  uint64_t timeout_ns_;
  Clock::time_point start_ = Clock::now();
};

// Paces a polling loop. It yields for a moment, which beats the cost of a sleep and a wake-up and
// lets the awaited thread run on a busy core; after that it sleeps, for longer and longer.
class Backoff {
 public:
  // Yields and returns true, until that moment is over.
  bool Spin();
  void Pause();

 private:
  Clock::time_point start_ = Clock::now();
};

// Wakes sleepers without a lock. Read the state, check the condition, then Sleep on that state.
class Signal {
 public:
  uint32_t state() const { return state_.load(); }

  // Return at once if Notify was called since `seen` was read, and possibly early otherwise.
  void Sleep(uint32_t seen);
  void Sleep(uint32_t seen, std::chrono::nanoseconds most);

  void Notify();

 private:
  void SleepFor(uint32_t seen, const timespec* most);

  std::atomic<uint32_t> state_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_WAIT_H_
