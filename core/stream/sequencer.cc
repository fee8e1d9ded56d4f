#include "core/stream/sequencer.h"

#include <utility>

#include "core/base/thread_state.h"
#include "core/stream/fence/host_fence.h"

namespace polydev::core {

namespace {

// The holder may be inside a vendor's library, which can wait there for other ranks.
void TakeInTime(Lock& lock) {
  if (lock.TryLock()) [[likely]]
    return;
  const Deadline deadline(GetSettings().timeout_ns);
  for (Backoff backoff; !lock.TryLock(); backoff.Pause()) {
    if (deadline.Expired())
      Fail(POLYDEV_TIMED_OUT,
           "another thread's call on the same group or pool did not return from its driver within ",
           deadline.Describe(), " (POLYDEV_TIMEOUT)");
  }
}

}  // namespace

void Sequencer::Enter(Stream& stream) {
  if (on_host_) {
    if (!host_end_) host_end_ = MakeRef<Counter>();
    auto end = MakeRef<HostFence>(stream.device());
    end->set_ticket({host_end_, 1});
    stream.EnqueueWait({end}, Edge::kOrder);
  }
  if (&stream.UsableQueue() == last_queue_.get()) return;
  if (Ref<Fence> end = last_queue_ ? last_queue_->FenceFor(last_epoch_) : Ref<Fence>())
    stream.EnqueueWait({std::move(end)}, Edge::kOrder);
  if (last_work_) Validator::Get().Wait(stream.id(), last_work_);
}

void Sequencer::Leave(Stream& stream) {
  Queue& queue = stream.queue();
  if (&queue != last_queue_.get()) last_queue_ = Ref<Queue>(&queue);
  last_epoch_ = queue.EpochOfRelease();
  if (Validating()) last_work_ = WorkOn(stream.id());
}

bool Sequencer::IsIdle() {
  if (last_queue_ && last_queue_->Poll(last_epoch_)) last_queue_ = {};
  return !last_queue_ && !on_host_;
}

SequencerLocks::SequencerLocks(std::span<Sequencer* const> sequencers) : sequencers_(sequencers) {
  ThreadState& thread = ThisThread();
  size_t taken = 0;
  try {
    for (; taken < sequencers.size(); ++taken) TakeInTime(sequencers[taken]->lock_);
  } catch (...) {
    for (Sequencer* sequencer : sequencers.first(taken)) sequencer->lock_.unlock();
    throw;
  }
  ++thread.sequencers_held;
}

SequencerLocks::~SequencerLocks() {
  for (Sequencer* sequencer : sequencers_) sequencer->lock_.unlock();
  ThreadState& thread = *thread_internal::state;
  --thread.sequencers_held;
  while (!thread.queues_with_releases.empty()) {
    const Ref<RefCounted> queue = std::move(thread.queues_with_releases.back());
    thread.queues_with_releases.pop_back();
    static_cast<Queue&>(*queue).DropReached();
  }
}

void HostTurn::TakeIfIdle() {
  Sequencer* only = &sequencer_;
  const SequencerLocks locks({&only, 1});
  taken_ = sequencer_.IsIdle();
  if (taken_) sequencer_.on_host_ = true;
}

void HostTurn::WakeStreams() noexcept {
  const Ref<Counter> end = std::exchange(sequencer_.host_end_, {});
  end->Set(1);
  end->WakeWaiters();
}

}  // namespace polydev::core
