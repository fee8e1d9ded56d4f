#include "backends/sim/engine.h"

#include <pthread.h>

#include <utility>

namespace polydev::backend::sim {
namespace {

constinit std::atomic<bool> stopping = false;
constinit std::atomic<int> touching_memory = 0;

// The event counts a queued wait for as long as the result exists.
std::shared_ptr<Event> ClaimForWait(const std::shared_ptr<Event>& event) {
  ++event->queued_waits;
  return {event.get(), [event](Event*) { --event->queued_waits; }};
}

}  // namespace

void TouchMemory(const Work& work) {
  ++touching_memory;
  const std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)> leave(
      &touching_memory, [](std::atomic<int>* count) { --*count; });
  if (stopping) throw Failure(POLYDEV_SHUTTING_DOWN, "the process is exiting");
  work();
}

void StopAtExit(void* /*unused*/) {
  stopping = true;
  const auto deadline = Event::Clock::now() + std::chrono::seconds(2);
  while (touching_memory != 0 && Event::Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void Event::Complete(const std::optional<Failure>& failure) {
  const std::lock_guard guard(mutex_);
  failure_ = failure;
  time_ = Clock::now();
  done_ = true;
  completed_.notify_all();
}

bool Event::Wait(std::chrono::nanoseconds most) {
  std::unique_lock lock(mutex_);
  return most.count() == 0 ? done_ : completed_.wait_for(lock, most, [this] { return done_; });
}

Stream::Stream(Device& device, int32_t priority)
    : device_(device),
      priority_(priority),
      number_(device.NextStreamNumber()),
      thread_([this] { Serve(); }) {
  ++device_.census().streams;
}

Stream::~Stream() {
  {
    const std::lock_guard guard(mutex_);
    closing_ = true;
    changed_.notify_one();
  }
  thread_.join();
  --device_.census().streams;
}

void Stream::Push(Entry entry) {
  const std::lock_guard guard(mutex_);
  if (!capture_) {
    entries_.push_back(std::move(entry));
    changed_.notify_one();
  } else if (entry.event) {
    entry.event->captured = true;
    entry.event->capture = capture_;
    entry.event->tails = tails_;
  } else {
    capture_->Add(std::move(entry.work), tails_);
  }
}

void Stream::BeginCapture() {
  const std::lock_guard guard(mutex_);
  if (capture_) device_.Violation("a stream began a second capture");
  (capture_ = std::make_shared<Capture>())->Join(*this);
}

std::shared_ptr<Capture> Stream::EndCapture(bool keep) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Capture> capture = capture_;
  if (!capture) device_.Violation("a stream that does not capture was to end that");
  const bool joined = capture->Precedes(tails_);
  lock.unlock();
  for (Stream* member : capture->End()) {
    const std::lock_guard guard(member->mutex_);
    member->capture_ = nullptr;
    member->tails_ = {};
  }
  if (keep && !joined) device_.Violation("a capture ended before its streams had joined");
  return capture;
}

void Stream::EnqueueCall(polydev_host_function function, void* data) {
  Enqueue([function, data] {
    in_host_function = true;
    const polydev_status status = function(data);
    in_host_function = false;
    if (status != POLYDEV_OK)
      throw Failure(status, "a host function returned " + std::to_string(status));
  });
}

void Stream::EnqueueWait(const std::shared_ptr<Event>& event) {
  if (const std::lock_guard guard(mutex_); capture_ || event->captured) {
    const std::shared_ptr<Capture> source = event->capture.lock();
    if (!source || source->ended() || (capture_ && capture_ != source))
      device_.Violation("a wait crosses the edge of a capture");
    if (!capture_) (capture_ = source)->Join(*this);
    tails_.insert(event->tails.begin(), event->tails.end());
    if (tails_.size() > 8) capture_->Add(nullptr, tails_);  // Or they could grow without end.
    return;
  }
  const auto take_over_failure = [awaited = event.get()] {
    if (const auto& failure = awaited->failure()) {
      throw Failure(failure->status() == POLYDEV_DEVICE_LOST ? POLYDEV_FAILED : failure->status(),
                    std::string("the work before an awaited event failed: ") + failure->what());
    }
  };
  Push({.work = take_over_failure, .awaited = ClaimForWait(event)});
}

void Stream::EnqueueOrderWait(const std::shared_ptr<Event>& event) {
  if (const std::lock_guard guard(mutex_); capture_ || event->captured)
    device_.Violation("stream_wait_order was called during a capture");
  Push({.awaited = ClaimForWait(event)});
}

std::shared_ptr<Event> Stream::Record() {
  auto event = std::make_shared<Event>();
  Push({nullptr, event});
  return event;
}

bool Stream::idle() {
  const std::lock_guard guard(mutex_);
  return entries_.empty();
}

bool Stream::Query() {
  const std::lock_guard guard(mutex_);
  if (capture_) device_.Violation("a stream that captures was queried");
  if (!entries_.empty()) return false;
  if (failure_) throw Failure(*failure_);
  device_.RequireNotLost();
  return true;
}

void Stream::Resume() {
  const std::lock_guard guard(mutex_);
  failure_.reset();
}

std::optional<Failure> Stream::Attempt(const Work& work, uint64_t step) {
  try {
    if (work) device_.Delay(number_, step);
    device_.RequireNotLost();
    if (work) work();
    return std::nullopt;
  } catch (const std::exception&) {
    return CurrentFailure();
  }
}

void Stream::Serve() {
  pthread_setname_np(pthread_self(), "polydev sim");
  std::unique_lock lock(mutex_);
  for (uint64_t step = 0;; ++step) {
    changed_.wait(lock, [this] { return closing_ || !entries_.empty(); });
    if (entries_.empty()) return;
    Entry entry = std::move(entries_.front());
    const bool skip = failure_.has_value();
    lock.unlock();
    while (entry.awaited && !entry.awaited->Wait(std::chrono::hours(1))) {
    }
    const std::optional<Failure> failure = skip ? std::nullopt : Attempt(entry.work, step);
    entry.work = nullptr;  // Both give up their claims before anyone can see that it has ended.
    entry.awaited = nullptr;
    lock.lock();
    if (failure) failure_ = failure;
    if (entry.event) entry.event->Complete(failure_);
    entries_.pop_front();
  }
}

}  // namespace polydev::backend::sim
