// The simulated driver's native streams and events: a thread that runs work in order.
#ifndef POLYDEV_BACKENDS_SIM_ENGINE_H_
#define POLYDEV_BACKENDS_SIM_ENGINE_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "backends/sim/capture.h"
#include "backends/sim/device.h"

namespace polydev::backend::sim {

class Event : public std::enable_shared_from_this<Event> {
 public:
  using Clock = std::chrono::steady_clock;

  void Complete(const std::optional<Failure>& failure);

  // Returns whether it has completed. Its members are fixed from then on.
  bool Wait(std::chrono::nanoseconds most);
  const std::optional<Failure>& failure() const { return failure_; }
  Clock::time_point time() const { return time_; }

  std::atomic<int> queued_waits = 0;
  // Of an event that was recorded in a capture. It never completes.
  bool captured = false;
  std::weak_ptr<Capture> capture;
  Capture::Tails tails;

 private:
  std::mutex mutex_;
  std::condition_variable completed_;
  bool done_ = false;
  std::optional<Failure> failure_;
  Clock::time_point time_;
};

using Work = std::function<void()>;

class Stream {
 public:
  Stream(Device& device, int32_t priority);
  // Waits for its work.
  ~Stream();

  int32_t priority() const { return priority_; }

  // `work` throws a Failure to fail.
  void Enqueue(Work work) { Push({std::move(work), nullptr}); }
  void EnqueueCall(polydev_host_function function, void* data);
  void EnqueueWait(const std::shared_ptr<Event>& event);
  // Waits without taking over the event's failure.
  void EnqueueOrderWait(const std::shared_ptr<Event>& event);
  std::shared_ptr<Event> Record();

  // Returns false while it has work; after that it throws its error, if it has one.
  bool Query();
  bool idle();
  void Resume();

  void BeginCapture();
  std::shared_ptr<Capture> EndCapture(bool keep);

 private:
  struct Entry {
    Work work;
    std::shared_ptr<Event> event;
    std::shared_ptr<Event> awaited;  // Holds the stream before `work`, even after a failure.
  };

  void Push(Entry entry);
  void Serve();
  std::optional<Failure> Attempt(const Work& work, uint64_t step);

  Device& device_;
  const int32_t priority_;
  const uint64_t number_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;  // The first is running.
  std::optional<Failure> failure_;
  std::shared_ptr<Capture> capture_;
  Capture::Tails tails_;
  bool closing_ = false;
  std::thread thread_;
};

// Runs work that touches memory, unless the process is exiting.
void TouchMemory(const Work& work);

// For polydev_host.at_exit: lets such work start no more, and waits briefly for what has.
void StopAtExit(void* unused);

}  // namespace polydev::backend::sim

#endif  // POLYDEV_BACKENDS_SIM_ENGINE_H_
