// All that the core keeps for each thread, behind one thread-local pointer.
#ifndef POLYDEV_CORE_BASE_THREAD_STATE_H_
#define POLYDEV_CORE_BASE_THREAD_STATE_H_

#include <polydev/types.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "core/base/ref.h"

namespace polydev::core {

class Device;

// What a hook said about the failure that it is returning.
struct HookReport {
  polydev_status status;
  int64_t vendor_code;
  std::string text;
};

struct alignas(64) ThreadState {
  // The public function or callback that the thread is in. Exit reads it from another thread.
  std::atomic<const char*> call = nullptr;

  // The streams that must be handed over to their drivers before the thread's call returns. See
  // core/stream/executor/native_executor.h.
  std::vector<Ref<RefCounted>> holding_queues;
  // While this is not 0 the thread holds a sequencer's lock, so it runs no deferred release. It
  // notes the queues that have some, and comes back to them afterwards.
  uint32_t sequencers_held = 0;
  std::vector<Ref<RefCounted>> queues_with_releases;
  // Whether the thread is running work that may go on after the process has begun to exit.
  bool finishes_at_exit = false;

  std::string last_error;
  std::optional<HookReport> hook_report;
  Device* current_device = nullptr;
  std::vector<Ref<RefCounted>> current_streams;  // By device id.
  polydev_host_function interrupt = nullptr;
  void* interrupt_data = nullptr;
  std::chrono::steady_clock::time_point interrupt_asked;

  uint32_t range_depth = 0;
  std::vector<std::string> range_names;  // Kept only while validating or tracing.
  // Set inside a plugin's host function, where the driver must not be called: the references that
  // the function releases are put here, to be dropped later.
  std::vector<Ref<RefCounted>>* postponed_releases = nullptr;
};

namespace thread_internal {
inline constinit thread_local ThreadState* state = nullptr;
ThreadState& CreateState();
}  // namespace thread_internal

inline ThreadState& ThisThread() {
  ThreadState* state = thread_internal::state;
  if (state != nullptr) [[likely]]
    return *state;
  return thread_internal::CreateState();
}

// Marks the thread as being inside Polydev. Check Exiting() after making one, never before.
class CallScope {
 public:
  CallScope(ThreadState& thread, const char* name)
      : CallScope(thread, name, thread.call.load(std::memory_order_relaxed)) {}
  // `outer` is the call that the thread is in already.
  CallScope(ThreadState& thread, const char* name, const char* outer)
      : thread_(thread), outer_(outer) {
    thread_.call.store(name, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope() { thread_.call.store(outer_, std::memory_order_release); }

 private:
  ThreadState& thread_;
  const char* outer_;
};

// " in the range 'NAME'" for the thread's innermost named range, or "".
std::string DescribeRange(const ThreadState& thread);

bool OtherThreadsInCalls();

// Called in a forked child, where the other threads no longer exist.
void ForgetOtherThreads();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_THREAD_STATE_H_
