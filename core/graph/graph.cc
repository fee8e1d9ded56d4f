#include "core/graph/graph.h"

#include <utility>

namespace polydev::core {
namespace {

// Runs `change` without the lock, since it may release the caller's objects, and stores its result.
// Meanwhile `busy` keeps other threads from beginning, ending or resetting the graph.
template <class Result, class Change>
void Unlocked(std::unique_lock<Lock>& lock, bool& busy, Result& result, const Change& change) {
  busy = true;
  lock.unlock();
  Result made;
  try {
    made = change();
  } catch (const std::exception&) {
    lock.lock();
    busy = false;
    throw;
  }
  lock.lock();
  busy = false;
  result = std::move(made);
}

}  // namespace

Graph::Graph(uint32_t mode, uint64_t pool_id) : mode_(mode), pool_id_(pool_id) {
  if (mode > POLYDEV_CAPTURE_RELAXED)
    Fail(POLYDEV_INVALID_ARGUMENT, "the mode is ", mode,
         "; expected 0 (thread-local), 1 (global) or 2 (relaxed)");
}

Graph::~Graph() {
  if (recording_) recording_->GiveUp();
}

void Graph::Begin(Stream& stream) {
  std::unique_lock lock(lock_);
  if (recording_ || busy_) Fail(POLYDEV_INVALID_STATE, "the graph is capturing already");
  if (program_) Fail(POLYDEV_INVALID_STATE, "the graph holds a capture; reset it first");
  Unlocked(lock, busy_, recording_, [&] { return Recording::Begin(stream, mode_, pool_id_); });
}

void Graph::RequireCapturingThread() const {
  if (mode_ != POLYDEV_CAPTURE_RELAXED && !recording_->begun_by_this_thread()) {
    Fail(POLYDEV_INVALID_STATE,
         "another thread began the capture; end it there, or capture in the relaxed mode");
  }
}

void Graph::End() {
  Ref<Recording> recording;
  std::unique_lock lock(lock_);
  if (!recording_) Fail(POLYDEV_INVALID_STATE, "the graph is not capturing");
  RequireCapturingThread();
  recording = std::exchange(recording_, {});
  Unlocked(lock, busy_, program_, [&] { return recording->End(); });
}

void Graph::Reset() {
  std::unique_lock lock(lock_);
  if (busy_)
    Fail(POLYDEV_INVALID_STATE, "another thread is beginning or ending the graph's capture");
  if (recording_) RequireCapturingThread();
  const Ref<Recording> recording = std::exchange(recording_, {});
  const Ref<Program> program = std::exchange(program_, {});
  lock.unlock();
  if (recording) recording->GiveUp();
}

Ref<Program> Graph::program() {
  const std::lock_guard guard(lock_);
  if (!program_)
    Fail(POLYDEV_INVALID_STATE, recording_ || busy_ ? "the graph is still capturing; end that first"
                                                    : "the graph is empty; capture it first");
  return program_;
}

}  // namespace polydev::core
