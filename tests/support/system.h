// Files, variables and processes for tests.
#ifndef POLYDEV_TESTS_SUPPORT_SYSTEM_H_
#define POLYDEV_TESTS_SUPPORT_SYSTEM_H_

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

namespace polydev::test {

void SetEnv(const std::string& name, const std::string& value);

// The absolute path of one of the test's data files, given from the project's root.
std::string DataPath(const std::string& path);

// A new, empty folder.
std::string TempFolder();

// A file that does not exist reads as empty.
std::string ReadFile(const std::string& path);
// Returns `path`.
std::string WriteFile(const std::string& path, const std::string& contents);

struct Outcome {
  int status;  // The exit status, or 128 plus the signal.
  std::string out;
  std::string err;
};

// Runs a program, with this process's environment and no input.
Outcome Execute(const std::vector<std::string>& command);

// Runs `body` in a forked child, which then calls exit(): with 1 if an expectation failed in it.
Outcome Fork(const std::function<void()>& body);

// Under the address sanitizer, waits for the other threads to sleep. A forked child hangs on any
// lock that they held in its allocator, as a thread does while it starts. `Fork` calls this.
void PrepareToFork();

// Expects each of `parts` in `text`.
void ExpectMentions(const std::string& text, std::initializer_list<std::string> parts);

}  // namespace polydev::test

#endif  // POLYDEV_TESTS_SUPPORT_SYSTEM_H_
