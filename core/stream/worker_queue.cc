#include "core/stream/worker_queue.h"

#include <polydev/device.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <system_error>
#include <thread>

#include "core/base/log.h"
#include "core/base/thread_state.h"
#include "core/stream/record_list.h"

namespace polydev::core {
namespace {

static_assert(Operation::kLargest <= RecordList::kLargestRecord);

// How far a worker has come. Markers share it, since they may outlive the queue.
struct Position final : RefCounted {
  alignas(64) std::atomic<uint64_t> done = 0;  // Records that have run or were skipped.
  alignas(64) Signal passed_marker;
  const uint32_t generation = Generation();
};

class WorkerMarker final : public Marker {
 public:
  WorkerMarker(Device& device, Ref<Position> position)
      : Marker(device), position_(std::move(position)) {}

  void set_number(uint64_t number) { number_ = number; }

  bool Done() override {
    if (position_->done.load(std::memory_order_acquire) >= number_) return true;
    if (position_->generation == Generation()) return false;
    SetFailure({POLYDEV_USED_AFTER_FORK,
                device().Label() + ": the work before this event was still queued when the process "
                                   "was forked, and was dropped; queue it again"});
    return true;
  }

  bool Wait(const Deadline& deadline) override {
    for (Backoff backoff;;) {
      const uint32_t seen = position_->passed_marker.state();
      if (Done()) return true;
      const auto sleep = deadline.NextSleep();
      if (sleep.count() == 0) return false;
      if (!backoff.Spin()) position_->passed_marker.Sleep(seen, sleep);
    }
  }

 private:
  Ref<Position> position_;
  uint64_t number_ = 0;
};

// The host's signals are for the host's threads, so a thread started under this takes none.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF})
      sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// Submitters take `append_lock_`, which is their one atomic instruction. The worker takes it only
// to go to sleep, so neither side needs a fence to avoid a lost wake-up.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its own cache lines.
class WorkerQueue final : public Queue {
 public:
  WorkerQueue(Device& device, int32_t priority) : Queue(device), priority_(priority) {
    device.Open();
  }

  void Enqueue(Operation& operation) override {
    Append(kOperation, operation.stored_size(),
           [&](std::byte* storage) { operation.MoveTo(storage); });
  }

  bool CatchUp() override { return true; }

  void Follow(const Ref<Marker>& marker) override {
    marker->Wait(Deadline(POLYDEV_FOREVER));
    TakeOverFailure(*marker);
  }

  void CallHost(const Ref<HostCall>& call) override { Invoke(*call); }

  void Keep(Ref<RefCounted> /*object*/) noexcept override {}

  Progress Query() override {
    // Under the lock, or a submitter could read an old epoch while its record is still unseen here.
    const std::lock_guard guard(append_lock_);
    if (position_->done.load(std::memory_order_acquire) < count_) return {};
    return {.idle = true, .failure = Failure()};
  }

 private:
  enum Tag : uint8_t { kOperation, kMarker };
  enum class Thread : uint8_t { kNone, kAwake, kAsleep };

  template <class Write>
  void Append(Tag tag, size_t size, const Write& write) {
    bool wake = false;
    {
      const std::lock_guard guard(append_lock_);
      if (thread_ == Thread::kNone) [[unlikely]]
        StartThread();
      write(records_.Append(tag, size));
      appended_.store(++count_, std::memory_order_release);
      wake = std::exchange(thread_, Thread::kAwake) == Thread::kAsleep;
    }
    if (wake) wake_.Notify();
  }

  Ref<Marker> Record(uint32_t /*flags*/) override {
    auto marker = MakeRef<WorkerMarker>(device(), position_);
    Append(kMarker, sizeof marker, [&](std::byte* storage) {
      marker->set_number(count_ + 1);
      new (storage) Ref<WorkerMarker>(marker);
    });
    return marker;
  }

  std::optional<Error> Failure() {
    if (!failed_.load(std::memory_order_acquire)) return std::nullopt;
    const std::lock_guard guard(failure_lock_);
    return failure_;
  }

  void SetFailure(std::optional<Error> failure) {
    const std::lock_guard guard(failure_lock_);
    failed_.store(failure.has_value(), std::memory_order_release);
    failure_ = std::move(failure);
  }

  void Resume() override { SetFailure(std::nullopt); }

  void OnClose() noexcept override {
    {
      const std::lock_guard guard(append_lock_);
      stop_when_empty_ = true;
    }
    wake_.Notify();
  }

  [[gnu::noinline]] void StartThread() {
    try {
      const SignalsBlocked blocked;
      std::thread([self = Ref<WorkerQueue>(this)] { self->Work(); }).detach();
    } catch (const std::system_error& error) {
      device().Fail(POLYDEV_OUT_OF_MEMORY, "cannot start a stream's thread: ", error.what(),
                    "; use fewer streams");
    }
    thread_ = Thread::kAwake;
    PrecedeExitHandlers();
  }

  void Work() {
    pthread_setname_np(pthread_self(), "polydev stream");
    if (priority_ == POLYDEV_PRIORITY_LOW) {  // Raising a thread's priority takes a privilege.
      const auto id = static_cast<id_t>(gettid());
      setpriority(PRIO_PROCESS, id, getpriority(PRIO_PROCESS, id) + 5);
    }
    try {
      for (uint64_t done = 0; AwaitRecords(done);) {
        const CallScope scope(ThisThread(), "a stream's callback");
        for (const uint64_t end = appended_.load(std::memory_order_acquire); done < end;) {
          if (Exiting()) return;
          RunRecord(++done);
        }
      }
    } catch (...) {
      CurrentError();  // Lets a cancelled thread unwind.
      LogCurrentError("running a stream");
    }
  }

  // Returns false when the thread is to end.
  bool AwaitRecords(uint64_t done) {
    // Pausing before each look lets records gather, where reading right behind the submitter would
    // make it miss the cache on every one.
    for (Backoff backoff; backoff.Spin();) {
      if (appended_.load(std::memory_order_relaxed) != done) return true;
    }
    for (;;) {
      const uint32_t seen = wake_.state();
      {
        const std::lock_guard guard(append_lock_);
        if (count_ != done) return true;
        if (stop_when_empty_) return false;
        records_.Trim();
        thread_ = Thread::kAsleep;
      }
      wake_.Sleep(seen);
    }
  }

  void RunRecord(uint64_t number) {
    const RecordList::Record record = records_.Read();
    if (record.tag == kOperation) {
      auto* operation = std::launder(reinterpret_cast<Operation*>(record.bytes));
      if (!failed_.load(std::memory_order_relaxed)) RunOperation(*operation);
      std::destroy_at(operation);
      position_->done.store(number, std::memory_order_release);
      return;
    }
    auto* marker = std::launder(reinterpret_cast<Ref<WorkerMarker>*>(record.bytes));
    if (const auto failure = Failure()) (*marker)->SetFailure(*failure);
    std::destroy_at(marker);
    position_->done.store(number, std::memory_order_release);
    position_->passed_marker.Notify();
  }

  void RunOperation(Operation& operation) {
    try {
      device().RequireUsable();
      operation.Run(*this);
    } catch (...) {
      SetFailure(CurrentError());
    }
  }

  const int32_t priority_;
  const Ref<Position> position_ = MakeRef<Position>();
  std::atomic<bool> failed_ = false;
  Lock failure_lock_;
  std::optional<Error> failure_;
  Signal wake_;

  alignas(64) Lock append_lock_;
  uint64_t count_ = 0;
  Thread thread_ = Thread::kNone;
  bool stop_when_empty_ = false;
  alignas(64) std::atomic<uint64_t> appended_ = 0;  // `count_`, for the worker.
  RecordList records_;
};

}  // namespace

Ref<Queue> MakeWorkerQueue(Device& device, int32_t priority) {
  return MakeRef<WorkerQueue>(device, priority);
}

}  // namespace polydev::core
