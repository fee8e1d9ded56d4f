#include "core/stream/executor/worker.h"

#include <polydev/device.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <system_error>

#include "core/base/log.h"
#include "core/base/threads.h"
#include "core/stream/executor/executor.h"

namespace polydev::core {

void Worker::Start() {
  if (!records_) records_ = std::make_unique<RecordList>();
  try {
    StartThread([this, queue = Ref<Queue>(&executor_.queue())] { Work(); });
  } catch (const std::system_error& error) {
    executor_.device().Fail(POLYDEV_OUT_OF_MEMORY, "cannot start a stream's thread: ", error.what(),
                            "; use fewer streams");
  }
  thread_ = Thread::kAwake;
  PrecedeExitHandlers();
}

void Worker::StopWhenIdle() noexcept {
  {
    const LockGuard guard(lock_);
    stop_when_idle_ = true;
  }
  wake_.Notify();
}

void Worker::Work() {
  pthread_setname_np(pthread_self(), "polydev stream");
  if (priority_ == POLYDEV_PRIORITY_LOW) {  // Raising a thread's priority takes a privilege.
    const auto id = static_cast<id_t>(gettid());
    setpriority(PRIO_PROCESS, id, getpriority(PRIO_PROCESS, id) + 5);
  }
  try {
    ThreadState& thread = ThisThread();
    thread.finishes_at_exit = true;
    state_ = &thread;
    for (uint64_t done = 0; WaitForRecords(done);) {
      const CallScope scope(thread, "a stream's callback");
      for (const uint64_t end = appended_.load(std::memory_order_acquire); done < end;) {
        if (Exiting()) return;
        const bool has_ticket = executor_.RunRecord(records_->Read());
        done_->Set(++done);
        if (has_ticket) done_->WakeWaiters();
      }
    }
  } catch (...) {
    CurrentError();  // Lets a cancelled thread unwind.
    LogCurrentError("running a stream");
  }
  state_ = nullptr;  // A later thread may get the same state.
}

bool Worker::WaitForRecords(uint64_t done) {
  // Pausing before each look lets records gather, where reading right behind the submitter would
  // make it miss the cache on every one.
  for (Backoff backoff; backoff.Spin();) {
    if (appended_.load(std::memory_order_relaxed) != done) return true;
  }
  for (;;) {
    const uint32_t seen = wake_.state();
    {
      const LockGuard guard(lock_);
      if (count_ != done) return true;
      if (stop_when_idle_) return false;
      records_->Trim();
      thread_ = Thread::kAsleep;
    }
    wake_.Sleep(seen);
  }
}

}  // namespace polydev::core
