#include "tools/launch/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <charconv>
#include <cstring>
#include <iostream>
#include <polydev/cxx/library.hpp>
#include <thread>
#include "tools/launch/processes.h"
#include "tools/launch/signals.h"
#include "tools/launch/supervisor.h"

namespace polydev::launch {
namespace {

bool HasHostAndPort(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return false;
  uint16_t port = 0;
  return std::from_chars(text.begin() + colon + 1, text.end(), port).ptr == text.end() && port != 0;
}

void CheckOptions(const Options& options) {
  const auto refuse = [](const std::string& why) { throw Error(POLYDEV_INVALID_ARGUMENT, why); };
  if (options.command.empty())
    refuse("no command follows `--`; write polydev launch -n 2 -- COMMAND");
  if (uint64_t{options.ranks} * options.nodes > POLYDEV_MAX_RANKS)
    refuse("a job has at most " + std::to_string(POLYDEV_MAX_RANKS) + " ranks");
  if (options.node_rank >= options.nodes) refuse("--node-rank must be below --nodes");
  if (options.nodes > 1 && options.master.empty())
    refuse("several nodes need --master HOST:PORT, of node 0");
  if (!options.master.empty() && !HasHostAndPort(options.master))
    refuse("--master is '" + options.master + "'; expected HOST:PORT, with a port of 1 to 65535");
  if (options.grace && !(*options.grace >= 0 && *options.grace <= 1e6))
    refuse("--grace must be 0 to 1000000 seconds");
}

// Keeps the launcher's pipes from taking the number of a standard stream that is closed. Writing to
// the stand-in fails, and the ranks find the stream closed.
void ReserveStandardStreams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0 && open("/", O_RDONLY | O_CLOEXEC) < 0)
      FailSystem("cannot open /");
  }
}

// Lets a blocked signal have its ordinary effect on this process.
void Obey(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  (void)raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

// Reports this process's signals to the supervisor until the job is over. Returns nothing if the
// supervisor has died.
std::optional<Ending> ReportSignals(const File& signals, const File& supervisor) {
  const auto report = [&](int signal) {
    send(supervisor.get(), &signal, sizeof signal, MSG_NOSIGNAL);
  };
  for (;;) {
    std::array<pollfd, 2> watched = {{{signals.get(), POLLIN, 0}, {supervisor.get(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), -1);
    if (watched[1].revents != 0) {
      Ending ending;
      ssize_t count = 0;
      do {  // A reset, which says that a report was not read, comes ahead of the message.
        count = recv(supervisor.get(), &ending, sizeof ending, 0);
      } while (count < 0 && errno == ECONNRESET);
      return count == sizeof ending ? std::optional(ending) : std::nullopt;
    }
    for (signalfd_siginfo info{}; read(signals.get(), &info, sizeof info) > 0;) {
      const int signal = static_cast<int>(info.ssi_signo);
      if (signal != SIGCHLD) report(signal);
      if (!Pauses(signal)) continue;
      Obey(signal);
      report(SIGCONT);  // The pause is over, or the kernel has refused it.
    }
  }
}

// Kills the job after the supervisor's death, which has made its processes this one's children.
int KillOrphans(pid_t supervisor, const std::set<pid_t>& strangers) {
  int how = 0;
  waitpid(supervisor, &how, 0);
  for (int round = 0; round < 500; ++round) {
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    const std::vector<Process> job = Descendants(strangers);
    if (job.empty()) break;
    SignalEach(job, SIGKILL, getpgrp());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  if (!WIFSIGNALED(how)) return 1;  // The supervisor has said why.
  std::cerr << std::string("polydev: the ranks' supervisor was ended by a signal: ") +
                   strsignal(WTERMSIG(how)) + "\n";
  return 128 + WTERMSIG(how);
}

}  // namespace

int Launch(const Options& options) {
  CheckOptions(options);
  ReserveStandardStreams();
  // A shell that replaced itself with the launcher may have left it children, such as a `tee`.
  std::set<pid_t> strangers;
  for (const Process& process : Descendants()) strangers.insert(process.id);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  (void)std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, no status would come back.
  const sigset_t watched = WatchedSignals();
  sigset_t before;
  sigprocmask(SIG_BLOCK, &watched, &before);

  auto [ours, theirs] = MakeChannel();
  const pid_t supervisor = fork();
  if (supervisor < 0) FailSystem("cannot start a process");
  if (supervisor == 0) {
    ours = {};
    Supervise(options, before, std::move(theirs));
  }
  theirs = {};

  const std::optional<Ending> ending = ReportSignals(WatchSignals(watched), ours);
  if (!ending) return KillOrphans(supervisor, strangers);
  if (!ending->lingers) waitpid(supervisor, nullptr, 0);
  if (ending->by_interrupt) Obey(SIGINT);
  return ending->status;
}

}  // namespace polydev::launch
