// Starting the core's own threads.
#ifndef POLYDEV_CORE_BASE_THREADS_H_
#define POLYDEV_CORE_BASE_THREADS_H_

#include <functional>

namespace polydev::core {

// Runs `body` on a detached thread that takes none of the program's signals, which are for the
// program's own threads. Throws std::system_error if the thread cannot be started.
void StartThread(std::function<void()> body);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_THREADS_H_
