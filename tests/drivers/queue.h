// A simulated driver's streams and events.
#ifndef POLYDEV_TESTS_DRIVERS_QUEUE_H_
#define POLYDEV_TESTS_DRIVERS_QUEUE_H_

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include "tests/drivers/memory.h"

namespace polydev::simulated {

// Whether simulated_lose has been called for the device. Its work is then skipped.
bool IsLost(int device);

// A point that a queue or the host passes.
class Signal {
 public:
  void Set(bool passed);
  bool passed();
  void Await();
  // When it was passed.
  std::chrono::steady_clock::time_point time();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool passed_ = false;
  std::chrono::steady_clock::time_point time_;
};

// Runs work in order on a thread of its own, and starts late, so that missing waits show.
class Queue {
 public:
  explicit Queue(int device) : device_(device), thread_([this] { Run(); }) {}
  ~Queue();

  // What is pushed runs even on a lost device. It is destroyed before the next starts.
  void Push(std::function<void()> step);
  void Work(std::function<void()> work);
  // While it is set, steps go there and do not run.
  void Divert(std::function<void(std::function<void()>)> to);
  bool Idle();
  void Drain();

  // As real drivers do, it reads pageable memory at once, and blocks until it has written some.
  void Copy(Lease to, Lease from, uint64_t size);
  void Fill(uint64_t address, uint64_t size, const void* pattern, uint64_t pattern_size);

 private:
  void Run();

  const int device_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> steps_;
  std::function<void(std::function<void()>)> diverted_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace polydev::simulated

#endif  // POLYDEV_TESTS_DRIVERS_QUEUE_H_
