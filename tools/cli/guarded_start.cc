#include "tools/cli/guarded_start.h"

#include <strings.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <iostream>
#include <memory>
#include <optional>
#include <sstream>
#include <system_error>
#include <thread>
#include "tools/cli/commands.h"
#include "tools/conform/child.h"

namespace polydev::cli {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

constexpr const char* kFilter = "POLYDEV_BACKENDS";
constexpr Seconds kSlow = 2s;

// The child's progress, in shared memory: the index of the backend that it is starting, or these.
using Progress = std::atomic<int64_t>;
constexpr int64_t kElsewhere = -1;
constexpr int64_t kFinished = -2;

Seconds TimeToStart() {
  const char* text = std::getenv("POLYDEV_TIMEOUT");
  const double given = text != nullptr ? std::strtod(text, nullptr) : 0;
  // On a busy host, less than a second would blame healthy backends.
  return Seconds(given > 0 ? std::max(given, 1.0) : 30);
}

polydev_backend_info Describe(uint32_t index) {
  polydev_backend_info info = {.size = sizeof info};
  Check(Api().backend_describe(index, &info));
  return info;
}

// Returns a value for POLYDEV_BACKENDS that is like `filter` but also leaves `name` out.
std::string Without(const std::string& filter, const std::string& name) {
  const size_t first = filter.find_first_not_of(" \t\r\n,");
  if (first == std::string::npos) return "-" + name;
  if (filter[first] == '-') return "-" + name + "," + filter;
  std::string kept = "cpu";
  std::istringstream entries(filter);
  for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
    entry.erase(entry.find_last_not_of(" \t\r\n") + 1);
    if (!entry.empty() && strcasecmp(entry.c_str(), name.c_str()) != 0) kept += "," + entry;
  }
  return kept;
}

// Asks another child for the backend's name and file. With every backend but `cpu` excluded, the
// library tells them without opening the file.
FaultyBackend Identify(uint32_t index) {
  const conform::Finding found = conform::RunInChild(
      [&] {
        setenv(kFilter, "cpu", 1);
        const polydev_backend_info info = Describe(index);
        return std::string(info.name) + "/" + info.path;
      },
      TimeToStart());
  if (found.verdict != conform::Verdict::kPassed)
    throw Error(POLYDEV_FAILED, "the backend cpu cannot start: " + found.actual);
  const size_t slash = found.actual.find('/');
  return {index, found.actual.substr(0, slash), found.actual.substr(slash + 1)};
}

[[noreturn]] void BeChild(const std::function<int(const LeftOut&)>& command,
                          const LeftOut& left_out, Progress& progress) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const int status = StatusOf([&] {
    // The library reads the filter once. Afterwards the variable is the user's again, for `doctor`.
    const bool was_set = std::getenv(kFilter) != nullptr;
    setenv(kFilter, left_out.filter.c_str(), 1);
    uint32_t count = 0;
    if (Api().backend_count(&count) != POLYDEV_OK) count = 0;  // The command reports why.
    was_set ? setenv(kFilter, left_out.users_filter.c_str(), 1) : unsetenv(kFilter);
    for (uint32_t index = 0; index < count; ++index) {
      progress = index;
      Describe(index);
    }
    progress = kElsewhere;
    return command(left_out);
  });
  progress = kFinished;
  _exit(status);  // A driver's exit handlers could still hang.
}

// Returns the child's wait status, or nothing if a backend hung and the child was killed.
std::optional<int> Await(pid_t child, const Progress& progress) {
  int64_t step = kElsewhere;
  Seconds waited{};  // It counts naps, so that time spent stopped by Ctrl-Z is not included.
  for (bool announced = false;;) {
    if (int how = 0; waitpid(child, &how, WNOHANG) == child) return how;
    if (const int64_t now = progress; now != std::exchange(step, now)) {
      waited = {};
      announced = false;
    }
    if (step >= 0 && waited >= TimeToStart()) break;
    if (step >= 0 && waited >= kSlow && !std::exchange(announced, true))
      std::cerr << "polydev: waiting for the backend " + Identify(step).name + " to start\n";
    const Seconds nap = std::clamp<Seconds>(waited / 8, 1ms, 50ms);
    std::this_thread::sleep_for(nap);
    waited += nap;
  }
  kill(child, SIGKILL);
  // A child that is stuck in a kernel driver may never end.
  for (int naps = 0; naps < 1000 && waitpid(child, nullptr, WNOHANG) == 0; ++naps)
    std::this_thread::sleep_for(1ms);
  return std::nullopt;
}

std::string DescribeFault(std::optional<int> how) {
  std::ostringstream text;
  if (!how) {
    text << "it hung while starting, and was given up after " << TimeToStart().count()
         << " s (POLYDEV_TIMEOUT)";
  } else if (WIFSIGNALED(*how)) {
    text << "it crashed while starting (" << strsignal(WTERMSIG(*how)) << ")";
  } else {
    text << "it ended the process while starting, with status " << WEXITSTATUS(*how);
  }
  return text.str();
}

}  // namespace

std::string LeftOut::Correct(const std::string& subject, std::string text) const {
  if (backends.empty()) return text;
  // The library gives the same reason for every excluded backend, after that backend's name.
  const std::string reason = Describe(backends.front().index).reason;
  std::string users_reason = reason;
  if (const size_t at = reason.find("'" + filter + "'"); at != std::string::npos)
    users_reason.replace(at + 1, filter.size(), users_filter);
  for (size_t from = 0, at = 0; (at = text.find(reason, from)) != std::string::npos;) {
    const size_t clause = text.rfind(';', at) + 1;
    const std::string before = " " + text.substr(clause, at - clause);
    const auto faulty = std::ranges::find_if(backends, [&](const FaultyBackend& backend) {
      return backend.name == subject || before.ends_with(" " + backend.name + ": ") ||
             before.find(" backend " + backend.name + " ") != std::string::npos;
    });
    const std::string& corrected = faulty != backends.end() ? faulty->fault : users_reason;
    text.replace(at, reason.size(), corrected);
    from = at + corrected.size();
  }
  return text;
}

int WithBackendsStarted(const std::function<int(const LeftOut&)>& command) {
  void* shared =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "cannot map");
  const auto unmap = [](Progress* memory) { munmap(memory, sizeof *memory); };
  const std::unique_ptr<Progress, decltype(unmap)> progress(new (shared) Progress, unmap);
  (void)std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, no status would come back.

  LeftOut left_out;
  if (const char* filter = std::getenv(kFilter)) left_out.filter = left_out.users_filter = filter;
  for (;;) {
    *progress = kElsewhere;
    const pid_t child = fork();
    if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot fork");
    if (child == 0) BeChild(command, left_out, *progress);
    const std::optional<int> how = Await(child, *progress);
    if (how && *progress == kFinished) return WEXITSTATUS(*how);
    if (how && *progress < 0 && WIFSIGNALED(*how) && WTERMSIG(*how) == SIGPIPE)
      return 128 + SIGPIPE;  // The reader has gone.
    if (*progress < 0)
      throw Error(POLYDEV_FAILED,
                  "a backend has ended the process after all had started; to find it, leave some "
                  "out with POLYDEV_BACKENDS");
    FaultyBackend backend = Identify(*progress);
    backend.fault = DescribeFault(how);
    if (backend.name == "cpu" ||
        std::ranges::count(left_out.backends, backend.index, &FaultyBackend::index) != 0)
      throw Error(POLYDEV_FAILED, "the backend " + backend.name + " (" + backend.path +
                                      ") cannot be left out, and " + backend.fault);
    left_out.filter = Without(left_out.filter, backend.name);
    left_out.backends.push_back(std::move(backend));
  }
}

}  // namespace polydev::cli
