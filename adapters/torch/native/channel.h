// One ordered sequence of a process group's calls.
#ifndef POLYDEV_ADAPTERS_TORCH_NATIVE_CHANNEL_H_
#define POLYDEV_ADAPTERS_TORCH_NATIVE_CHANNEL_H_

#include <deque>
#include <thread>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include "meeting.h"
#include "plan.h"
#include "wait.h"

namespace polydev::for_torch {

// A Polydev group, the stream on which its calls run, and a thread that completes their futures.
//
// Ranks match collectives by position, so a channel starts calls strictly in the order in which
// they are made. The calling thread queues the call's plan on the stream, and the core does the
// rest. A call is held back only while the group cannot take it: until the ranks have met, and
// while another thread runs a blocking call. Whichever thread ends that state starts the held
// calls, in order.
//
// A call that this rank cannot carry out would leave the others paired with its next one. So any
// failure fails the channel for good, and aborts the group, which fails the other ranks too.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  class Task;

  struct Call {
    c10d::OpType type;
    c10::Device device;  // Where its tensors are.
    std::vector<at::Tensor> results;
    bool async;
    c10::intrusive_ptr<Task> after;  // A call of another channel, which must end before this does.
  };

  // Starts to meet the other ranks, and returns at once.
  static std::shared_ptr<Channel> Open(Meeting meeting);
  explicit Channel(Meeting meeting) : meeting_(std::move(meeting)) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel() { ReportUnreadFailure(); }

  // Where the group wants its memory.
  c10::Device device() const { return meeting_.device; }

  // Starts a call behind the current stream's work. If `fill_plan` throws, so does this, and the
  // channel fails. A later failure is the returned work's.
  c10::intrusive_ptr<c10d::Work> Start(Call call, c10::function_ref<void(Plan&)> fill_plan);
  // The latest call, unless all have ended.
  c10::intrusive_ptr<Task> LastUnfinished();

  void WaitUntilMet();
  void WaitUntilIdle();
  // Refuses new calls. The thread ends, and the group is released, once the others have ended.
  void Close();
  void Abort();

  // Returns when no channel of the device holds a call back, so that the core has them all.
  static void WaitUntilQueued(c10::Device device);
  // For the interpreter's exit: closes all channels, and lets their calls finish. Those that have
  // not by the timeout, or by Ctrl-C, are aborted. Prints each failure that the program never saw.
  static void FinishAll(Timeout timeout);

 private:
  static std::vector<std::shared_ptr<Channel>> OfThisProcess();

  void Serve();
  void Meet();
  void RunHere(const c10::intrusive_ptr<Task>& task);
  // Waits until a task's work has ended, and returns its failure.
  std::exception_ptr Outcome(Task& task);
  void Complete(Task& task);
  void CompleteIfInCallback(Task& task);
  void Cancel(const char* why);
  bool WaitUntilStopped(Timeout timeout);
  void ReportUnreadFailure();

  // These need `mutex_`, and do not wait.
  void Commit(Task& task);
  void StartHeldTasks();
  void Fail(const std::exception_ptr& cause);

  const Meeting meeting_;
  const pid_t process_ = getpid();
  std::atomic<bool> cancelled_ = false;  // Ends the meeting.
  std::atomic<bool> failed_ = false;     // Ends the thread's waits.
  std::atomic<bool> failure_seen_ = false;
  std::optional<bool> drained_;  // Whether the stream came to rest after the failure. The thread's.

  // Guards the members below. The GIL is never taken under it, so no tensor is released under it.
  std::mutex mutex_;
  std::condition_variable changed_;
  Group group_;
  Stream stream_;
  std::deque<c10::intrusive_ptr<Task>> tasks_;  // In the order of the calls, until completed.
  size_t unfinished_ = 0;
  std::exception_ptr failure_;  // The first.
  std::thread::id thread_;
  bool holding_ = true;
  bool met_ = false;
  bool closed_ = false;
  bool stopped_ = false;
};

// What PyTorch holds of a call.
class Channel::Task final : public c10d::Work {
 public:
  Task(std::shared_ptr<Channel> channel, Call call);

  std::vector<at::Tensor> result() override { return call_.results; }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  bool wait(std::chrono::milliseconds timeout) override;

 private:
  friend Channel;

  void End(const std::exception_ptr& failure);

  const std::shared_ptr<Channel> channel_;
  Call call_;
  Plan plan_;
  Event ready_;  // The caller's stream at the call, for device tensors.
  std::vector<Event> ends_;
  bool started_ = false;  // Guarded, like `ends_`, by the channel's mutex.
  bool claimed_ = false;  // The channel's thread has begun to complete it, or need not.
  const c10::intrusive_ptr<c10::ivalue::Future> future_ =
      c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
};

}  // namespace polydev::for_torch

#endif  // POLYDEV_ADAPTERS_TORCH_NATIVE_CHANNEL_H_
