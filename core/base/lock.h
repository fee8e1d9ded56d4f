// The core's only lock.
#ifndef POLYDEV_CORE_BASE_LOCK_H_
#define POLYDEV_CORE_BASE_LOCK_H_

#include <atomic>
#include <cstdint>
#include <mutex>

#include "core/base/process.h"

namespace polydev::core {

// Costs one atomic instruction, and cannot deadlock a forked child: it stores its holder's
// generation, and a holder from before the fork counts as gone. The child may then find the guarded
// data half changed, so guard only what is valid at every instant, or what a child rebuilds.
class Lock {
 public:
  // The names that std::lock_guard calls.
  void lock() {
    if (!TryLock()) [[unlikely]]
      Contend();
  }
  void unlock() { holder_.store(0, std::memory_order_release); }

  bool TryLock() {
    const uint32_t generation = Generation();
    return holder_.exchange(generation, std::memory_order_acquire) != generation;
  }

 private:
  void Contend();

  std::atomic<uint32_t> holder_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_LOCK_H_
