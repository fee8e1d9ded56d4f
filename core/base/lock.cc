#include "core/base/lock.h"

#include "core/base/wait.h"

namespace polydev::core {

void Lock::Contend() {
  Backoff backoff;
  do {
    backoff.Pause();
  } while (holder_.load(std::memory_order_relaxed) != 0 || !Take());
}

}  // namespace polydev::core
