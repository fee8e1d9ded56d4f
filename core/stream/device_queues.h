// All queues of one device, from their creation until their work has ended.
#ifndef POLYDEV_CORE_STREAM_DEVICE_QUEUES_H_
#define POLYDEV_CORE_STREAM_DEVICE_QUEUES_H_

#include <deque>
#include <list>
#include <utility>
#include <vector>

#include "core/base/lock.h"
#include "core/stream/queue.h"

namespace polydev::core {

class DeviceQueues {
 public:
  // This process's: a forked child starts with none.
  static DeviceQueues& Of(Device& device);

  // `make` creates a queue, or a marker that no queue has recorded. Room is made first, so that
  // nothing can fail once the plugin's object exists.
  template <class Make>
  Ref<Queue> Add(const Make& make) {
    return AddTo(open_, make);
  }
  template <class Make>
  Ref<Marker> AddMarker(const Make& make) {
    return AddTo(markers_, make);
  }

  // Closes a queue, and keeps it until its work has ended.
  void Retire(Queue& queue) noexcept;

  // As for one queue. Report throws and clears one error, be it of a stream that was released long
  // ago, and leaves the others for later calls.
  using Outcomes = std::vector<std::pair<Ref<Queue>, Queue::Outcome>>;
  Outcomes Await(const Deadline& deadline);
  void Report(const Outcomes& outcomes);

  // Of those that have work left.
  void Poison(const Error& error);

  // Lets every queue drop what it no longer has to hold.
  void Collect();

 private:
  template <class T, class Make>
  Ref<T> AddTo(std::list<Ref<T>>& list, const Make& make) {
    Sweep();
    std::list<Ref<T>> node(1);
    node.front() = make();
    const std::lock_guard guard(lock_);
    list.splice(list.end(), node);
    return list.back();
  }

  std::vector<Ref<Queue>> All();
  void Sweep() noexcept;

  Lock lock_;
  std::list<Ref<Queue>> open_;
  std::list<Ref<Queue>> closed_;
  std::list<Ref<Marker>> markers_;
  std::deque<Error> unreported_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_DEVICE_QUEUES_H_
