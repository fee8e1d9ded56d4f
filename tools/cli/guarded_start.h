// Starting every backend although a plugin may hang or crash.
#ifndef POLYDEV_TOOLS_CLI_GUARDED_START_H_
#define POLYDEV_TOOLS_CLI_GUARDED_START_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace polydev::cli {

// A backend that never returned from being loaded and started.
struct FaultyBackend {
  uint32_t index;  // As polydev_backend_describe counts.
  std::string name;
  std::string path;
  std::string fault;  // Such as "it crashed while starting (Aborted)".
};

// The backends that a command runs without. The library takes them for excluded by
// POLYDEV_BACKENDS, so its explanations need correcting.
struct LeftOut {
  // Returns a text of the library's with each faulty backend's exclusion replaced by its fault.
  // `subject` is the backend that the text is about, if the text does not name it.
  std::string Correct(const std::string& subject, std::string text) const;

  std::vector<FaultyBackend> backends;
  std::string users_filter;  // The user's POLYDEV_BACKENDS.
  std::string filter;        // The one that the library has read.
};

// Starts the backends one by one in a child process, runs `command` there, and returns its exit
// status. If a backend hangs, crashes or exits, a new child starts again without that backend. A
// backend has POLYDEV_TIMEOUT to start, or 30 s if that is unset. Call it before any device query.
int WithBackendsStarted(const std::function<int(const LeftOut&)>& command);

}  // namespace polydev::cli

#endif  // POLYDEV_TOOLS_CLI_GUARDED_START_H_
