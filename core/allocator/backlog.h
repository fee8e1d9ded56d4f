// The queued work that released memory waits for, as of one moment.
#ifndef POLYDEV_CORE_ALLOCATOR_BACKLOG_H_
#define POLYDEV_CORE_ALLOCATOR_BACKLOG_H_

#include <cstdint>
#include <vector>
#include "core/base/ref.h"
#include "core/base/wait.h"
#include "core/stream/queue.h"

namespace polydev::core {

// Its queues may release buffers when they are polled, so hold no lock of the arena meanwhile.
class Backlog {
 public:
  bool empty() const { return entries_.empty(); }

  void Add(Queue& queue, uint64_t epoch);
  void Add(const Backlog& other);
  void ForgetFinishedQueues();

  // Forgets the work that has ended. Returns whether any queue has moved on since the last look.
  bool Poll();

  // Polls until it is empty or a queue moves on. Returns false if the deadline comes first.
  bool AwaitProgress(const Deadline& deadline);

 private:
  struct Entry {
    Ref<Queue> queue;
    uint64_t epoch;
    uint64_t seen;
  };

  std::vector<Entry> entries_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_BACKLOG_H_
