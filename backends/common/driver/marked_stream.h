// A stream for drivers that can neither be asked whether a queue is idle nor call the host from it.
// Both are built from markers, and from gates that the host opens.
#ifndef POLYDEV_BACKENDS_COMMON_DRIVER_MARKED_STREAM_H_
#define POLYDEV_BACKENDS_COMMON_DRIVER_MARKED_STREAM_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include "backends/common/driver/objects.h"

namespace polydev::backend::driver {

class Gate : public Object {
 public:
  virtual void Open() = 0;
};

class MarkedStream : public Stream {
 public:
  void Call(void (*function)(void*), void* data) final;
  std::shared_ptr<Event> Record(bool timed) final;
  bool Idle() final;
  void* Expose() final;

 protected:
  MarkedStream(void* native, bool exposed) : native_(native), exposed_(exposed) {}
  ~MarkedStream() override;

  // Hold it while queueing anything.
  [[nodiscard]] std::unique_lock<std::mutex> Queueing();
  // It needs that lock.
  bool exposed() const { return exposed_; }

 private:
  struct Marker {
    std::shared_ptr<Event> event;
    std::shared_ptr<Gate> passed;  // Queued work waits for it until the event completes.
  };
  struct Job {
    std::shared_ptr<Event> reached;
    std::shared_ptr<Gate> gate;
    void (*function)(void*);
    void* data;
  };

  // These two are called under the lock. Mark's event follows all earlier work, and Hold's gate
  // holds all later work.
  virtual std::shared_ptr<Event> Mark(bool timed) = 0;
  virtual std::shared_ptr<Gate> Hold() { Lack("host functions"); }

  std::shared_ptr<Event> AddMarker(bool timed);
  void DropReached();
  void RunJobs();
  static void Run(const Job& job);

  void* const native_;
  std::mutex mutex_;
  bool exposed_;
  bool unmarked_ = false;  // Work was queued after the last marker.
  std::atomic<int> patience_ms_ = 1;
  std::deque<Marker> markers_;
  std::shared_ptr<Gate> last_gate_;  // Until a marker follows it.

  std::mutex jobs_mutex_;
  std::condition_variable has_job_;
  std::deque<Job> jobs_;
  bool stopping_ = false;
  std::thread caller_;  // Started for the first host function.
};

}  // namespace polydev::backend::driver

#endif  // POLYDEV_BACKENDS_COMMON_DRIVER_MARKED_STREAM_H_
