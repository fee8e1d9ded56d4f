// Keeps the heap off the paths that make and destroy one small object for each call.
#ifndef POLYDEV_CORE_BASE_RECYCLED_H_
#define POLYDEV_CORE_BASE_RECYCLED_H_

#include <cstddef>
#include <new>
#include <utility>

#include "core/base/lock.h"

namespace polydev::core {

// A base for a final class T, whose memory is then kept for the next T when one is deleted. Under
// the sanitizers nothing is kept, so that they see each object's end.
template <class T>
class Recycled {
 public:
  static void* operator new(size_t size) {
    if (const LockGuard guard(lock); spares != nullptr) {
      --spare_count;
      return std::exchange(spares, spares->next);
    }
    return ::operator new(size);
  }

  static void operator delete(void* memory) noexcept {
    if (const LockGuard guard(lock); spare_count < kMostSpares) {
      spares = new (memory) Spare{spares};
      ++spare_count;
      return;
    }
    ::operator delete(memory);
  }

 private:
  struct Spare {
    Spare* next;
  };
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  static constexpr int kMostSpares = 0;
#else
  static constexpr int kMostSpares = 128;
#endif

  // NOLINTBEGIN(readability-identifier-naming): they belong to no object.
  static inline constinit Lock lock;
  static inline constinit Spare* spares GUARDED_BY(lock) = nullptr;
  static inline constinit int spare_count GUARDED_BY(lock) = 0;
  // NOLINTEND(readability-identifier-naming)
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_RECYCLED_H_
