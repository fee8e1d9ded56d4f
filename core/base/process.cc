#include "core/base/process.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "core/base/error.h"
#include "core/base/thread_state.h"

namespace polydev::core {
namespace {

struct ExitCall {
  void (*stop)(void*);
  void* data;
  uint32_t generation;
  ExitCall* next;
};
constinit std::atomic<ExitCall*> exit_calls = nullptr;
constinit std::atomic<void (*)(int)> finish_work = nullptr;

void WaitForOtherThreads(std::chrono::steady_clock::time_point deadline) {
  // A call marks its thread with a plain store and then reads the flag, which keeps a fence off the
  // hot path. So sleep before each look: a mark that was still on its way has arrived by then.
  do {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  } while (OtherThreadsInCalls() && std::chrono::steady_clock::now() < deadline);
}

void OnExit(int status, void* /*unused*/) {
  ExitStage running = ExitStage::kRunning;
  if (!process_internal::exit_stage.compare_exchange_strong(running, ExitStage::kFinishingWork))
    return;
  const auto start = std::chrono::steady_clock::now();
  if (const auto finish = finish_work.load()) finish(status);
  process_internal::exit_stage = ExitStage::kStopped;
  // The stages share their patience, but a thread that waits needs a moment to notice this one.
  WaitForOtherThreads(std::max(start + kExitPatience,
                               std::chrono::steady_clock::now() + std::chrono::milliseconds(100)));
  for (const ExitCall* call = exit_calls.load(); call != nullptr; call = call->next) {
    if (call->generation == Generation()) call->stop(call->data);
  }
}

// exit() destroys its thread's thread-local objects before it runs any handler, and then runs the
// newest handler first. So this makes ours the first, however late a static object was made.
struct ExitSentinel {
  ~ExitSentinel() { on_exit(OnExit, nullptr); }
};

void OnForkInChild() {
  process_internal::generation.fetch_add(1);
  ForgetOtherThreads();
}

[[gnu::constructor]] void OnLoad() {
  pthread_atfork(nullptr, nullptr, OnForkInChild);
  PrecedeExitHandlers();
}

}  // namespace

bool process_internal::ThisThreadMustStop() {
  const ThreadState* thread = thread_internal::state;
  return CurrentExitStage() == ExitStage::kStopped || thread == nullptr ||
         !thread->finishes_at_exit;
}

void FailExiting() { Fail(POLYDEV_SHUTTING_DOWN, "the process is exiting"); }

void WatchForExitOnThisThread() {
  if (gettid() != getpid()) return;
  thread_local const ExitSentinel sentinel;
}

void PrecedeExitHandlers() {
  WatchForExitOnThisThread();
  constexpr int kMostHandlers = 1024;
  static constinit std::atomic<int> registered = 0;
  if (registered.load() >= kMostHandlers) return;
  ++registered;
  on_exit(OnExit, nullptr);
}

void FinishWorkAtExit(void (*finish)(int status)) { finish_work = finish; }

void CallAtExit(void (*stop)(void*), void* data) {
  auto* call = new ExitCall{stop, data, Generation(), exit_calls.load()};
  while (!exit_calls.compare_exchange_weak(call->next, call)) {
  }
}

}  // namespace polydev::core
