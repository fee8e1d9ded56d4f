// All queues of one device, from their creation until their work has ended.
#ifndef POLYDEV_CORE_STREAM_SINK_DEVICE_QUEUES_H_
#define POLYDEV_CORE_STREAM_SINK_DEVICE_QUEUES_H_

#include <deque>
#include <list>
#include <map>
#include <utility>
#include <vector>

#include "core/base/lock.h"
#include "core/stream/sink/stream_queue.h"

namespace polydev::core {

// Thread-safe. Lock order: this one's is taken with no queue's held, and the other way round.
class DeviceQueues {
 public:
  // This process's: a forked child starts with none.
  static DeviceQueues& Of(Device& device);
  // Those of each device for which Of has been called.
  static std::vector<DeviceQueues*> OfAllDevices();

  // `make` creates a queue, or a fence that no queue has recorded. Room is made first, so that
  // nothing can fail once the plugin's object exists.
  template <class Make>
  StreamQueue& Add(const Make& make) {
    Sweep(kQuickSweep);
    Queues node(1);
    Positions entry = {{nullptr, node.begin()}};
    node.front() = make();
    return Insert(node, entry);
  }
  template <class Make>
  Ref<Fence> AddFence(const Make& make) {
    Sweep(kQuickSweep);
    std::list<Ref<Fence>> node(1);
    node.front() = make();
    const LockGuard guard(lock_);
    fences_.splice(fences_.end(), node);
    return fences_.back();
  }

  // Closes a queue, and keeps it until its work has ended.
  void Retire(StreamQueue& queue) noexcept;

  // As for one queue. Report throws and clears one error, be it of a stream that was released long
  // ago, and leaves the others for later calls.
  using Outcomes = std::vector<std::pair<Ref<StreamQueue>, StreamQueue::Outcome>>;
  Outcomes WaitOnHost(const Deadline& deadline);
  void Report(const Outcomes& outcomes);

  // Lets every queue drop the objects that it no longer has to hold.
  void Collect();

  std::vector<Ref<StreamQueue>> All();
  // The errors of released streams that Report has yet to throw.
  std::vector<Error> Unreported();

 private:
  using Queues = std::list<Ref<StreamQueue>>;
  using Positions = std::map<const StreamQueue*, Queues::iterator>;
  struct Failure {
    Error error;
    Audience audience;
  };

  // Creating or releasing a stream looks at this many of the closed queues, in rotation. Looking at
  // all would make it quadratic to release many busy streams.
  static constexpr size_t kQuickSweep = 8;

  StreamQueue& Insert(Queues& node, Positions& entry) noexcept;
  // Frees the closed queues and the fences whose work has ended, among the first `most` of each.
  void Sweep(size_t most) noexcept;

  Lock lock_;
  Queues open_ GUARDED_BY(lock_);
  Queues closed_ GUARDED_BY(lock_);
  Positions positions_ GUARDED_BY(lock_);  // In either list.
  std::list<Ref<Fence>> fences_ GUARDED_BY(lock_);
  std::deque<Failure> unreported_ GUARDED_BY(lock_);
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_SINK_DEVICE_QUEUES_H_
