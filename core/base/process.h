// Fork and exit.
//
// Fork. No lock is taken ahead of a fork: its holder may be inside a driver, and drivers fork too.
// Instead each child counts as a new generation. Locks held by an earlier generation count as free,
// and what they guarded is either valid at every instant or is rebuilt (see lazy.h).
//
// Exit. Our handler runs ahead of the program's static destructors and of every driver's handler,
// in two stages. In the first it refuses new calls, while queued work that needs nothing of the
// program's finishes (see core/stream/sink/exit.h). In the second it stops that work too, gives
// the calls under way a moment to end, and stops the plugins. Nothing of the core is destroyed.
#ifndef POLYDEV_CORE_BASE_PROCESS_H_
#define POLYDEV_CORE_BASE_PROCESS_H_

#include <atomic>
#include <chrono>
#include <cstdint>

namespace polydev::core {

enum class ExitStage : uint8_t { kRunning, kFinishingWork, kStopped };

// How long exit waits for queued work, and for a call, a hook or a host function that is under way.
inline constexpr std::chrono::seconds kExitPatience(2);

namespace process_internal {
inline constinit std::atomic<uint32_t> generation = 1;
inline constinit std::atomic<ExitStage> exit_stage = ExitStage::kRunning;
[[gnu::cold]] bool ThisThreadMustStop();
}  // namespace process_internal

// 1 in the process that loaded the library, and one more in each forked child than in its parent.
inline uint32_t Generation() {
  return process_internal::generation.load(std::memory_order_relaxed);
}

inline ExitStage CurrentExitStage() {
  return process_internal::exit_stage.load(std::memory_order_relaxed);
}

// Whether this thread must stop what it is doing, and call no driver, because the process exits.
inline bool Exiting() {
  return CurrentExitStage() != ExitStage::kRunning && process_internal::ThisThreadMustStop();
}

[[noreturn]] void FailExiting();

// If this is the main thread: makes our exit handler the first, should this thread call exit().
void WatchForExitOnThisThread();

// For any other exit(): moves our handler ahead of all that are registered now. Call it after
// starting a driver, and when a stream starts, by when a program has made its static buffers.
void PrecedeExitHandlers();

// Sets what the exit handler runs in its first stage. `finish` gets the process's exit status.
void FinishWorkAtExit(void (*finish)(int status));

// Has the exit handler of this process, and not of its children, call `stop(data)` at its end.
void CallAtExit(void (*stop)(void*), void* data);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_PROCESS_H_
