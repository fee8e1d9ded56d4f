// Fork and exit.
//
// Fork. No lock is taken ahead of a fork: its holder may be inside a driver, and drivers fork too.
// Instead each child counts as a new generation. Locks held by an earlier generation count as free,
// and what they guarded is either valid at every instant or is rebuilt (see lazy.h).
//
// Exit. Our handler runs ahead of the program's static destructors and of every driver's handler.
// It refuses new calls and gives those under way a moment to end. Nothing of the core is destroyed.
#ifndef POLYDEV_CORE_BASE_PROCESS_H_
#define POLYDEV_CORE_BASE_PROCESS_H_

#include <atomic>
#include <cstdint>

namespace polydev::core {

namespace process_internal {
inline constinit std::atomic<uint32_t> generation = 1;
inline constinit std::atomic<bool> exiting = false;
}  // namespace process_internal

// 1 in the process that loaded the library, and one more in each forked child than in its parent.
inline uint32_t Generation() {
  return process_internal::generation.load(std::memory_order_relaxed);
}

inline bool Exiting() { return process_internal::exiting.load(std::memory_order_relaxed); }

[[noreturn]] void FailExiting();

// If this is the main thread: makes our exit handler the first, should this thread call exit().
void WatchForExitOnThisThread();

// For any other exit(): moves our handler ahead of all that are registered now. Call it after
// starting a driver, and when a stream starts, by when a program has made its static buffers.
void PrecedeExitHandlers();

// Has the exit handler of this process, and not of its children, call `stop(data)`.
void CallAtExit(void (*stop)(void*), void* data);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_PROCESS_H_
