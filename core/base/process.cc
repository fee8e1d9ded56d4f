#include "core/base/process.h"

#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "core/base/error.h"
#include "core/base/thread_state.h"

namespace polydev::core {
namespace {

// How long exit waits for a call, a hook or a host function that is under way.
constexpr std::chrono::seconds kExitPatience(2);

struct ExitCall {
  void (*stop)(void*);
  void* data;
  uint32_t generation;
  ExitCall* next;
};
constinit std::atomic<ExitCall*> exit_calls = nullptr;

void AwaitOtherThreads() {
  // A call marks its thread with a plain store and then reads the flag, which keeps a fence off the
  // hot path. So sleep before each look: a mark that was still on its way has arrived by then.
  const auto deadline = std::chrono::steady_clock::now() + kExitPatience;
  do {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  } while (OtherThreadsInCalls() && std::chrono::steady_clock::now() < deadline);
}

void OnExit() {
  if (process_internal::exiting.exchange(true)) return;
  AwaitOtherThreads();
  for (const ExitCall* call = exit_calls.load(); call != nullptr; call = call->next) {
    if (call->generation == Generation()) call->stop(call->data);
  }
}

// exit() destroys its thread's thread-local objects before it runs any handler, and then runs the
// newest handler first. So this makes ours the first, however late a static object was made.
struct ExitSentinel {
  ~ExitSentinel() { (void)std::atexit(OnExit); }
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
  (void)std::atexit(OnExit);
}

void CallAtExit(void (*stop)(void*), void* data) {
  auto* call = new ExitCall{stop, data, Generation(), exit_calls.load()};
  while (!exit_calls.compare_exchange_weak(call->next, call)) {
  }
}

}  // namespace polydev::core
