// The core's only lock, and the annotations with which clang checks what each lock guards.
#ifndef POLYDEV_CORE_BASE_LOCK_H_
#define POLYDEV_CORE_BASE_LOCK_H_

#include <atomic>
#include <cstdint>
#include <mutex>

#include "core/base/process.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#ifdef __clang__
#define POLYDEV_LOCK_RULE(rule) __attribute__((rule))
#else
#define POLYDEV_LOCK_RULE(rule)
#endif
// On a member: it is read and written only with the lock held.
#define GUARDED_BY(lock) POLYDEV_LOCK_RULE(guarded_by(lock))
// On a function: its caller holds the lock.
#define REQUIRES(lock) POLYDEV_LOCK_RULE(requires_capability(lock))

namespace polydev::core {

// A lock for short sections. It costs one atomic instruction, and a thread that finds it taken
// polls without a deadline, so nobody may wait for other work while holding one. docs/internals.md
// gives the order in which locks are taken.
//
// It cannot deadlock a forked child: the lock stores its holder's generation, and a holder from
// before the fork counts as gone. The child may then find the guarded data half changed, so guard
// only what is valid at every instant, or what a child rebuilds.
class POLYDEV_LOCK_RULE(capability("lock")) Lock {
 public:
  // The names that std::lock_guard calls.
  void lock() {
    if (!Take()) [[unlikely]]
      Contend();
    TellSanitizerTaken(false);
  }
  void unlock() {
    TellSanitizerReleased();
    holder_.store(0, std::memory_order_release);
  }

  bool TryLock() {
    if (!Take()) return false;
    TellSanitizerTaken(true);
    return true;
  }

 private:
  bool Take() {
    const uint32_t generation = Generation();
    return holder_.exchange(generation, std::memory_order_acquire) != generation;
  }
  void Contend();

  // With these the thread sanitizer checks the lock order, as it does for a pthread mutex. A forked
  // child takes over its parent's locks, which the sanitizer would report, so it is told nothing.
#ifdef __SANITIZE_THREAD__
  void TellSanitizerTaken(bool tried) {
    if (Generation() != 1) return;
    __tsan_mutex_pre_lock(&identity_, tried ? __tsan_mutex_try_lock : 0);
    __tsan_mutex_post_lock(&identity_, tried ? __tsan_mutex_try_lock : 0, 0);
  }
  void TellSanitizerReleased() {
    if (Generation() != 1) return;
    __tsan_mutex_pre_unlock(&identity_, 0);
    __tsan_mutex_post_unlock(&identity_, 0);
  }
  std::atomic<uint16_t> holder_ = 0;
  uint16_t identity_ = 0;  // The sanitizer cannot take one address for an atomic and for a mutex.
#else
  void TellSanitizerTaken(bool /*tried*/) {}
  void TellSanitizerReleased() {}
  std::atomic<uint32_t> holder_ = 0;
#endif
};

// Holds a lock for a scope. Unlike std::lock_guard, it is seen by clang's check of GUARDED_BY.
class POLYDEV_LOCK_RULE(scoped_lockable) LockGuard {
 public:
  explicit LockGuard(Lock& lock) POLYDEV_LOCK_RULE(acquire_capability(lock))
      POLYDEV_LOCK_RULE(no_thread_safety_analysis)
      : lock_(lock) {
    lock_.lock();
  }
  LockGuard(const LockGuard&) = delete;
  LockGuard& operator=(const LockGuard&) = delete;
  ~LockGuard() POLYDEV_LOCK_RULE(release_capability())
      POLYDEV_LOCK_RULE(no_thread_safety_analysis) {
    lock_.unlock();
  }

 private:
  Lock& lock_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_LOCK_H_
