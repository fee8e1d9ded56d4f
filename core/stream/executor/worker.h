// The thread that runs a stream's work when the submitting call cannot.
#ifndef POLYDEV_CORE_STREAM_EXECUTOR_WORKER_H_
#define POLYDEV_CORE_STREAM_EXECUTOR_WORKER_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "core/base/lock.h"
#include "core/base/ref.h"
#include "core/base/thread_state.h"
#include "core/stream/executor/record_list.h"
#include "core/stream/fence/ticket.h"

namespace polydev::core {

class Executor;

// Submitters append records, and the thread gives them to its executor in order. It starts with
// the first record, and ends when it has been stopped and has none left.
//
// Taking `lock_` is a submitter's one atomic instruction. The thread takes it only to go to sleep,
// so neither side needs a memory fence to avoid a lost wake-up.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its own cache lines.
class Worker {
 public:
  // `priority` is a POLYDEV_PRIORITY_*.
  Worker(Executor& executor, int32_t priority) : executor_(executor), priority_(priority) {}

  // Calls `write(storage, number)`, which must not throw, under the lock. `storage` has `size`
  // bytes, and `number` is for TicketOf.
  template <class Write>
  void Append(uint32_t tag, size_t size, const Write& write) {
    bool wake = false;
    {
      const LockGuard guard(lock_);
      if (thread_ == Thread::kNone) [[unlikely]]
        Start();
      std::byte* storage = records_->Append(tag, size);
      write(storage, ++count_);
      appended_.store(count_, std::memory_order_release);
      wake = std::exchange(thread_, Thread::kAwake) == Thread::kAsleep;
    }
    if (wake) wake_.Notify();
  }
  // Is reached when the record with that number has run.
  Ticket TicketOf(uint64_t number) const { return {done_, number}; }

  bool IsIdle() {
    // Without the lock, a submitter could read an old epoch while its record is still unseen here.
    const LockGuard guard(lock_);
    return done_->value() == count_;
  }
  // Like IsIdle, for a caller that draws no conclusion about epochs.
  bool LooksIdle() const { return done_->value() == appended_.load(std::memory_order_acquire); }
  bool IsThisThread() const {
    const ThreadState* state = state_.load(std::memory_order_relaxed);
    return state != nullptr && state == thread_internal::state;
  }

  void StopWhenIdle() noexcept;

 private:
  enum class Thread : uint8_t { kNone, kAwake, kAsleep };

  [[gnu::noinline]] void Start() REQUIRES(lock_);
  void Work();
  // Returns false when the thread is to end.
  bool WaitForRecords(uint64_t done);

  Executor& executor_;
  const int32_t priority_;
  const Ref<Counter> done_ = MakeRef<Counter>();
  std::atomic<const ThreadState*> state_ = nullptr;  // The thread's.
  std::unique_ptr<RecordList> records_;  // Made with the thread, which most native streams lack.
  Signal wake_;

  alignas(64) Lock lock_;
  uint64_t count_ GUARDED_BY(lock_) = 0;
  Thread thread_ GUARDED_BY(lock_) = Thread::kNone;
  bool stop_when_idle_ GUARDED_BY(lock_) = false;
  alignas(64) std::atomic<uint64_t> appended_ = 0;  // `count_`, for the thread.
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_EXECUTOR_WORKER_H_
