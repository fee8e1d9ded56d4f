// Waiting for another thread of the core to get through its work.
#ifndef POLYDEV_CORE_STREAM_FENCE_TICKET_H_
#define POLYDEV_CORE_STREAM_FENCE_TICKET_H_

#include <atomic>
#include <cstdint>
#include <utility>

#include "core/base/process.h"
#include "core/base/ref.h"
#include "core/base/wait.h"

namespace polydev::core {

// How many steps a thread has finished. Tickets share it, since they may outlive the thread.
class Counter final : public RefCounted {
 public:
  uint64_t value() const { return value_.load(std::memory_order_acquire); }
  void Set(uint64_t value) { value_.store(value, std::memory_order_release); }
  // Call this after reaching the number of any ticket.
  void WakeWaiters() { reached_ticket_.Notify(); }

 private:
  friend class Ticket;

  alignas(64) std::atomic<uint64_t> value_ = 0;
  alignas(64) Signal reached_ticket_;
  const uint32_t generation_ = Generation();
};

// One step of a counter. An empty ticket has been reached from the start.
class Ticket {
 public:
  Ticket() = default;
  Ticket(Ref<Counter> counter, uint64_t number) : counter_(std::move(counter)), number_(number) {}

  bool Reached() const { return !counter_ || counter_->value() >= number_; }
  // Whether the counting thread stayed behind in the parent process.
  bool LeftBehindByFork() const { return counter_ && counter_->generation_ != Generation(); }

  // Returns false if the deadline came first.
  bool Wait(const Deadline& deadline) const {
    if (Reached()) return true;
    for (Backoff backoff;;) {
      const uint32_t seen = counter_->reached_ticket_.state();
      if (Reached()) return true;
      const auto sleep = deadline.NextSleep();
      if (sleep.count() == 0) return false;
      if (!backoff.Spin()) counter_->reached_ticket_.Sleep(seen, sleep);
    }
  }

 private:
  Ref<Counter> counter_;
  uint64_t number_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_FENCE_TICKET_H_
