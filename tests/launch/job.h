// A shell whose job is `polydev launch`, for tests that signal it and read its output.
#ifndef POLYDEV_TESTS_LAUNCH_JOB_H_
#define POLYDEV_TESTS_LAUNCH_JOB_H_

#include <gtest/gtest.h>
#include <sys/types.h>
#include <string>
#include <vector>
#include "tests/support/product.h"

namespace polydev::test {

// Runs bash in a new folder, in which `polydev` is on the path and the file `rank` is a script with
// the given text. That script can call `up NAME`, which publishes its process's id, and `idle`.
class Job {
 public:
  // Runs `command` in a process group of its own, with no terminal. Both outputs go to one pipe.
  Job(const std::string& command, const std::string& rank);
  // Runs an interactive shell on a terminal of 80 columns.
  explicit Job(const std::string& rank);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  // The shell's, or after `exec` the launcher's.
  pid_t id() const { return id_; }
  // Waits until a process has called `up` with each name, and returns the processes' ids.
  std::vector<pid_t> Up(std::initializer_list<std::string> names) const;
  std::string Path(const std::string& name) const { return folder_ + "/" + name; }

  void Type(const std::string& keys) const;
  // Reads until the output contains `text`.
  testing::AssertionResult Shows(const std::string& text);
  // Reads until every writer has closed the output, and returns all of it.
  const std::string& ReadAll();
  void StopReading();
  // Returns the exit status, or 128 plus the signal.
  int Wait();

 private:
  void Prepare(const std::string& rank) const;
  [[noreturn]] void BecomeShell(const char* option, const char* command) const;
  bool ReadMore();

  const std::string folder_ = TempFolder();
  pid_t id_ = 0;
  int output_file_ = -1;
  std::string output_;
};

enum class ProcessState { kRunning, kStopped, kEnded };

// Waits until all of the processes are in that state.
testing::AssertionResult Become(ProcessState state, const std::vector<pid_t>& processes);

}  // namespace polydev::test

#endif  // POLYDEV_TESTS_LAUNCH_JOB_H_
