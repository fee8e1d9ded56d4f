#include "tests/launch/job.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <array>
#include <csignal>
#include <stdexcept>
#include <utility>

namespace polydev::test {
namespace {

ProcessState StateOf(pid_t process) {
  const std::string stat = ReadFile("/proc/" + std::to_string(process) + "/stat");
  const char state = stat.empty() ? 'Z' : stat[stat.rfind(')') + 2];
  if (state == 'Z') return ProcessState::kEnded;
  return state == 'T' ? ProcessState::kStopped : ProcessState::kRunning;
}

}  // namespace

Job::Job(const std::string& command, const std::string& rank) {
  Prepare(rank);
  setsid();  // Leaves the terminal at which the tests may have been started.
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  id_ = fork();
  if (id_ < 0) throw std::runtime_error("cannot fork");
  if (id_ == 0) {
    setpgid(0, 0);
    dup2(ends[1], STDOUT_FILENO);
    dup2(ends[1], STDERR_FILENO);
    BecomeShell("-c", command.c_str());
  }
  close(ends[1]);
  output_file_ = ends[0];
}

Job::Job(const std::string& rank) {
  Prepare(rank);
  const winsize size = {.ws_row = 24, .ws_col = 80};
  id_ = forkpty(&output_file_, nullptr, nullptr, &size);
  if (id_ < 0) throw std::runtime_error("cannot make a terminal");
  if (id_ == 0) BecomeShell("-i", nullptr);
}

Job::~Job() {
  StopReading();
  if (id_ != 0 && kill(id_, SIGKILL) == 0) waitpid(id_, nullptr, 0);
}

void Job::Prepare(const std::string& rank) const {
  // `idle` waits without a child, so a signal finds no `sleep` to end. It gives up after a minute.
  WriteFile(Path("rank"), R"(R=$POLYDEV_RANK
      up() { echo $BASHPID >$1.up; }
      idle() { while ((SECONDS < 60)) && [[ ! -e ${1:-never} ]]; do read -t 0.02 <>silence; done; }
      )" + rank + "\n");
  mkfifo(Path("silence").c_str(), 0600);
}

void Job::BecomeShell(const char* option, const char* command) const {
  for (int signal = 1; signal < SIGRTMIN; ++signal) (void)std::signal(signal, SIG_DFL);
  SetEnv("PATH", TreePath("bin") + ":/usr/bin:/bin");
  SetEnv("HISTFILE", "");
  if (chdir(folder_.c_str()) == 0)
    execlp("bash", "bash", "--norc", "--noediting", option, command, nullptr);
  _exit(127);
}

std::vector<pid_t> Job::Up(std::initializer_list<std::string> names) const {
  std::vector<pid_t> processes;
  for (const std::string& name : names) {
    if (!Eventually([&] { return ReadFile(Path(name + ".up")).ends_with('\n'); }))
      throw std::runtime_error(name + " has not started");
    processes.push_back(std::stoi(ReadFile(Path(name + ".up"))));
  }
  return processes;
}

void Job::Type(const std::string& keys) const {
  ASSERT_EQ(write(output_file_, keys.data(), keys.size()), static_cast<ssize_t>(keys.size()));
}

bool Job::ReadMore() {
  pollfd watched = {output_file_, POLLIN, 0};
  if (poll(&watched, 1, 15'000) != 1) {
    ADD_FAILURE() << "the output has stalled";
    return false;
  }
  std::array<char, 65536> bytes;
  const ssize_t count = read(output_file_, bytes.data(), bytes.size());
  if (count > 0) output_.append(bytes.data(), count);
  return count > 0;
}

testing::AssertionResult Job::Shows(const std::string& text) {
  while (output_.find(text) == std::string::npos) {
    if (!ReadMore()) return testing::AssertionFailure() << "the output is: " << output_;
  }
  return testing::AssertionSuccess();
}

const std::string& Job::ReadAll() {
  while (ReadMore()) {
  }
  return output_;
}

void Job::StopReading() {
  if (output_file_ >= 0) close(std::exchange(output_file_, -1));
}

int Job::Wait() {
  int how = 0;
  if (!Become(ProcessState::kEnded, {id_})) return -1;
  waitpid(std::exchange(id_, 0), &how, 0);
  return WIFSIGNALED(how) ? 128 + WTERMSIG(how) : WEXITSTATUS(how);
}

testing::AssertionResult Become(ProcessState state, const std::vector<pid_t>& processes) {
  for (size_t i = 0; i < processes.size(); ++i) {
    if (!Eventually([&] { return StateOf(processes[i]) == state; }))
      return testing::AssertionFailure() << "the process at index " << i << " has not";
  }
  return testing::AssertionSuccess();
}

}  // namespace polydev::test
