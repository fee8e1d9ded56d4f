#include "channel.h"

#include <ATen/core/LegacyTypeDispatch.h>

namespace polydev::for_torch {
namespace {

// How long an aborted group's work may take to end.
constexpr Timeout kAbortPatience = std::chrono::seconds(2);

struct ChannelList {
  std::mutex mutex;
  std::vector<std::weak_ptr<Channel>> channels;
};

ChannelList& AllChannels() {
  static auto& all = *new ChannelList;
  return all;
}

std::string MessageOf(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  } catch (const std::exception& error) {
    return error.what();
  }
}

std::exception_ptr FailureOf(const std::string& message) {
  return std::make_exception_ptr(Error(POLYDEV_FAILED, message));
}

// Waits for a failed channel's stream, and clears the stream's error, which the tasks carry.
// Returns whether the stream came to rest.
bool Drain(const Stream& stream) {
  if (!stream) return true;
  Api().stream_synchronize(stream.get(), kAbortPatience.count());
  return Api().stream_query(stream.get()) != POLYDEV_NOT_READY;
}

}  // namespace

Channel::Task::Task(std::shared_ptr<Channel> channel, Call call)
    : Work(channel->meeting_.members.rank, call.type),
      channel_(std::move(channel)),
      call_(std::move(call)) {}

c10::intrusive_ptr<c10::ivalue::Future> Channel::Task::getFuture() {
  if (!isCompleted()) channel_->CompleteIfInCallback(*this);
  return future_;
}

bool Channel::Task::wait(std::chrono::milliseconds timeout) {
  if (!isCompleted()) {
    channel_->CompleteIfInCallback(*this);
    const bool ended = WaitUntil(
        mutex_, cv_, [&] { return completed_; },
        timeout == kNoTimeout ? kForever : Timeout(timeout));
    TORCH_CHECK(ended, "the operation timed out after ", timeout.count(), " ms");
  }
  future_->wait();
  if (exception()) channel_->failure_seen_ = true;
  return Work::wait(timeout);
}

void Channel::Task::End(const std::exception_ptr& failure) {
  finish(failure);  // First, since the future's callbacks may wait for this work.
  failure ? future_->setError(failure) : future_->markCompleted(call_.results);
}

std::shared_ptr<Channel> Channel::Open(Meeting meeting) {
  auto channel = std::make_shared<Channel>(std::move(meeting));
  std::thread(&Channel::Serve, channel).detach();
  const std::lock_guard guard(AllChannels().mutex);
  std::erase_if(AllChannels().channels, std::mem_fn(&std::weak_ptr<Channel>::expired));
  AllChannels().channels.push_back(channel);
  return channel;
}

c10::intrusive_ptr<c10d::Work> Channel::Start(Call call, c10::function_ref<void(Plan&)> fill_plan) {
  TORCH_CHECK(process_ == getpid(), "the process group was made before the process was forked");
  const Stream callers =
      call.device.is_cpu() ? Stream() : Stream::Current(DeviceAt(call.device.index()));
  TORCH_CHECK(!callers || !callers.capturing(), "the process group cannot be captured in a graph");
  const bool may_run_here = !call.async && !callers && !call.after;
  c10::intrusive_ptr<Task> task;
  try {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    task = c10::make_intrusive<Task>(shared_from_this(), std::move(call));
    fill_plan(task->plan_);
    if (callers) task->ready_ = callers.Record();
  } catch (const std::exception&) {
    const std::string cause = MessageOf(std::current_exception());
    const std::lock_guard guard(mutex_);
    Fail(FailureOf("this rank could not start an operation: " + cause));
    failure_seen_ = true;
    throw;
  }

  std::unique_lock lock(mutex_);
  TORCH_CHECK(!closed_, "the process group has been destroyed");
  if (may_run_here && !holding_ && !failure_ && unfinished_ == 0) {
    holding_ = true;
    ++unfinished_;
    lock.unlock();
    RunHere(task);
    return task;
  }
  tasks_.push_back(task);
  ++unfinished_;
  if (!holding_) Commit(*task);
  changed_.notify_all();
  return task;
}

void Channel::Commit(Task& task) {
  task.started_ = true;
  if (failure_) return;
  try {
    if (task.ready_) stream_.Wait(task.ready_);
    task.ends_ = task.plan_.Queue(group_, stream_);
  } catch (const std::exception&) {
    Fail(std::current_exception());
  }
}

void Channel::StartHeldTasks() {
  holding_ = false;
  for (const c10::intrusive_ptr<Task>& task : tasks_) {
    if (!task->started_) Commit(*task);
  }
}

void Channel::RunHere(const c10::intrusive_ptr<Task>& task) {
  std::exception_ptr raised;  // By a handler of Ctrl-C.
  std::exception_ptr failure;
  try {
    const InterruptGuard guard([&] {
      try {
        if (!raised) AnswerCtrlC();
      } catch (const std::exception&) {
        raised = std::current_exception();
      }
      return raised != nullptr;
    });
    task->plan_.Run(group_, stream_);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  {
    const std::lock_guard guard(mutex_);
    task->started_ = true;
    task->claimed_ = !failure;
    if (failure) {  // The core may still hold the task's memory, so the thread completes it.
      Fail(failure);
      tasks_.push_back(task);
    } else {
      --unfinished_;
    }
    StartHeldTasks();
    // Waking the thread for nothing would cost more than a small collective does.
    if (!tasks_.empty() || closed_) changed_.notify_all();
  }
  if (!failure) {
    task->plan_ = {};
    task->End(nullptr);
  }
  if (!raised) return;
  failure_seen_ = true;
  std::rethrow_exception(raised);
}

void Channel::Fail(const std::exception_ptr& cause) {
  if (!failure_) failure_ = cause;
  failed_ = true;
  if (group_) Api().group_abort(group_.get());
}

void Channel::Serve() {
  Meet();
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return !tasks_.empty() || (closed_ && !holding_); });
    if (tasks_.empty()) break;
    c10::intrusive_ptr<Task> task = tasks_.front();
    lock.unlock();
    Complete(*task);
    lock.lock();
    tasks_.pop_front();
    lock.unlock();
    task.reset();
    lock.lock();
  }
  Group group = std::move(group_);
  Stream stream = std::move(stream_);
  lock.unlock();
  stream = {};
  group = {};
  lock.lock();
  stopped_ = true;
  changed_.notify_all();
}

// A channel that has already failed still meets the others, since only so can it tell them.
void Channel::Meet() {
  Group group;
  Stream stream;
  std::exception_ptr failure;
  try {
    group = meeting_.Join(cancelled_);
    stream = Stream::Create(group.device(), POLYDEV_PRIORITY_HIGH);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  const std::lock_guard guard(mutex_);
  thread_ = std::this_thread::get_id();
  group_ = std::move(group);
  stream_ = std::move(stream);
  met_ = true;
  if (failure || failure_) Fail(failure);
  StartHeldTasks();
  changed_.notify_all();
}

std::exception_ptr Channel::Outcome(Task& task) {
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return task.started_; });
    if (task.ends_.empty()) return failure_;
  }
  try {
    // The group's timeout bounds the wait for each rank. The caller's stream has no other bound.
    const InterruptGuard guard([&] { return failed_.load(); });
    if (task.ready_) task.ready_.Synchronize(meeting_.members.timeout);
    for (const Event& end : task.ends_) end.Synchronize();
    return nullptr;
  } catch (const std::exception&) {
    return std::current_exception();
  }
}

void Channel::Complete(Task& task) {
  if (std::exchange(task.claimed_, true)) return;
  std::exception_ptr failure = Outcome(task);
  if (const c10::intrusive_ptr<Task> after = std::move(task.call_.after))
    after->channel_->Outcome(*after);
  if (failure) {
    std::unique_lock lock(mutex_);
    Fail(failure);
    lock.unlock();
    if (!drained_) drained_ = Drain(stream_);
    const std::exception_ptr thrown = *drained_ ? task.plan_.thrown() : nullptr;
    // A device that hangs may yet use the plan's memory.
    if (!*drained_) static_cast<void>(new Plan(std::move(task.plan_)));
    lock.lock();
    if (thrown) failure_ = thrown;
    failure = failure_;
  }
  task.plan_ = {};
  {
    const std::lock_guard guard(mutex_);
    --unfinished_;
    changed_.notify_all();
  }
  task.End(failure);
}

// A future's callback runs on the channel's thread. If the callback waits for a task, or for the
// task's future, no other thread would complete that task.
void Channel::CompleteIfInCallback(Task& task) {
  std::unique_lock lock(mutex_);
  if (thread_ != std::this_thread::get_id()) return;
  lock.unlock();
  Complete(task);
}

c10::intrusive_ptr<Channel::Task> Channel::LastUnfinished() {
  const std::lock_guard guard(mutex_);
  return unfinished_ != 0 && !tasks_.empty() ? tasks_.back() : nullptr;
}

void Channel::WaitUntilMet() {
  try {
    WaitUntil(mutex_, changed_, [&] { return met_; });
    const std::lock_guard guard(mutex_);
    if (failure_) std::rethrow_exception(failure_);
  } catch (const std::exception&) {
    Abort();
    Close();
    throw;
  }
}

void Channel::WaitUntilIdle() {
  if (process_ != getpid()) return;
  WaitUntil(mutex_, changed_,
            [&] { return unfinished_ == 0 || thread_ == std::this_thread::get_id(); });
}

bool Channel::WaitUntilStopped(Timeout timeout) {
  return WaitUntil(mutex_, changed_, [&] { return stopped_; }, timeout);
}

void Channel::Close() {
  if (process_ != getpid()) return;
  const std::lock_guard guard(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void Channel::Abort() {
  if (process_ != getpid()) return;
  failure_seen_ = true;
  Cancel("the process group was aborted");
}

void Channel::Cancel(const char* why) {
  const std::lock_guard guard(mutex_);
  cancelled_ = true;
  Fail(FailureOf(why));
}

void Channel::ReportUnreadFailure() {
  std::unique_lock lock(mutex_);
  if (!failure_ || failure_seen_.exchange(true)) return;
  const std::exception_ptr failure = failure_;
  lock.unlock();
  (void)std::fprintf(stderr,
                     "polydev: an operation of torch.distributed failed on rank %d, and no wait() "
                     "raised its error: %s\n",
                     meeting_.members.rank, MessageOf(failure).c_str());
}

std::vector<std::shared_ptr<Channel>> Channel::OfThisProcess() {
  std::vector<std::shared_ptr<Channel>> channels;
  {
    const std::lock_guard guard(AllChannels().mutex);
    for (const std::weak_ptr<Channel>& weak : AllChannels().channels)
      channels.push_back(weak.lock());
  }
  std::erase_if(channels, [](const auto& each) { return !each || each->process_ != getpid(); });
  return channels;
}

// The meeting's own timeout bounds this wait.
void Channel::WaitUntilQueued(c10::Device device) {
  for (const std::shared_ptr<Channel>& channel : OfThisProcess()) {
    if (channel->device() != device) continue;
    WaitUntil(channel->mutex_, channel->changed_,
              [&] { return channel->met_ || channel->unfinished_ == 0; });
  }
}

void Channel::FinishAll(Timeout timeout) {
  const auto start = std::chrono::steady_clock::now();
  const std::vector<std::shared_ptr<Channel>> channels = OfThisProcess();
  std::vector<const Meeting*> open_meetings;
  for (const std::shared_ptr<Channel>& channel : channels) {
    channel->Close();
    const std::lock_guard guard(channel->mutex_);
    if (!channel->met_) open_meetings.push_back(&channel->meeting_);
  }
  std::exception_ptr interruption;
  try {
    for (const Meeting* meeting : open_meetings) meeting->AnnounceWaiting();
    for (const Meeting* meeting : open_meetings) meeting->AnnounceLeaving();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The store has gone, which fails those meetings too.
  }
  try {
    for (const std::shared_ptr<Channel>& channel : channels)
      channel->WaitUntilStopped(timeout - (std::chrono::steady_clock::now() - start));
  } catch (const std::exception&) {
    interruption = std::current_exception();
  }
  for (const std::shared_ptr<Channel>& channel : channels) {
    if (channel->LastUnfinished()) channel->Cancel("it had not finished when the program exited");
    channel->cancelled_ = true;
    channel->ReportUnreadFailure();
  }
  // No thread may touch a tensor once the interpreter is gone.
  for (const std::shared_ptr<Channel>& channel : channels)
    channel->WaitUntilStopped(2 * kAbortPatience);
  if (interruption) std::rethrow_exception(interruption);
}

}  // namespace polydev::for_torch
