#include "tools/launch/launch.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <chrono>
#include <cstring>
#include <iostream>
#include <list>
#include <optional>
#include <polydev/polydev.hpp>
#include <random>
#include <thread>
#include "tools/launch/rank.h"

namespace polydev::launch {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kGrace(3);

void CheckOptions(const Options& options) {
  const auto refuse = [](const std::string& why) { throw Error(POLYDEV_INVALID_ARGUMENT, why); };
  if (options.command.empty())
    refuse("no command follows `--`; write polydev launch -n 2 -- COMMAND");
  if (uint64_t{options.ranks} * options.nodes > POLYDEV_MAX_RANKS)
    refuse("a job has at most " + std::to_string(POLYDEV_MAX_RANKS) + " ranks");
  if (options.node_rank >= options.nodes) refuse("--node-rank must be below --nodes");
  if (options.nodes > 1 && options.master.empty())
    refuse("several nodes need --master HOST:PORT, of node 0");
  const size_t colon = options.master.rfind(':');
  const bool has_port =
      colon != std::string::npos && colon != 0 && colon + 1 < options.master.size() &&
      options.master.find_first_not_of("0123456789", colon + 1) == std::string::npos;
  if (!options.master.empty() && !has_port)
    refuse("--master is '" + options.master + "'; expected HOST:PORT");
}

std::string JobName(const Options& options) {
  if (const char* given = std::getenv("POLYDEV_JOB"); given != nullptr && *given != '\0')
    return given;
  return options.nodes > 1
             ? "nodes"
             : std::to_string(getpid()) + "-" + std::to_string(std::random_device()());
}

class Job {
 public:
  explicit Job(const Options& options) {
    sigset_t handled;
    sigemptyset(&handled);
    for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE})
      sigaddset(&handled, number);
    (void)std::signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &handled, &mask_);
    signals_ = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals_ < 0)
      throw Error(POLYDEV_FAILED, std::string("cannot watch signals: ") + std::strerror(errno));
    const std::string job = JobName(options);
    for (uint32_t rank = 0; rank < options.ranks; ++rank)
      ranks_.emplace_back(options, rank, job, mask_);
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { close(signals_); }

  // The output has a thread of its own, since its reader may stall.
  int Watch() {
    const std::jthread output([this](const std::stop_token& stop) { RelayOutput(stop); });
    while (std::ranges::any_of(ranks_, &Rank::running)) {
      pollfd watched = {signals_, POLLIN, 0};
      poll(&watched, 1, failed_at_ ? 50 : -1);
      for (signalfd_siginfo signal{}; read(signals_, &signal, sizeof signal) > 0;) {
        if (signal.ssi_signo == SIGCHLD) {
          Reap(static_cast<pid_t>(signal.ssi_pid));  // The first to end.
        } else {
          SignalAll(static_cast<int>(signal.ssi_signo));
        }
      }
      while (Reap(-1)) {
      }
      if (failed_at_ && Clock::now() - *failed_at_ > kGrace) SignalAll(SIGKILL);
    }
    if (failed_at_) SignalAll(SIGKILL);  // They may have left children.
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
    return status_;
  }

 private:
  void RelayOutput(const std::stop_token& stop) {
    for (int last_reads = 0; last_reads < 64;
         last_reads += stop.stop_requested() ? 1 : 0) {  // Children may write on.
      std::vector<pollfd> watched;
      for (Rank& rank : ranks_) {
        for (Relay& relay : rank.relays()) {
          if (relay.Pump(); relay.from() >= 0) watched.push_back({relay.from(), POLLIN, 0});
        }
      }
      if (watched.empty()) return;
      poll(watched.data(), watched.size(), stop.stop_requested() ? 0 : 50);
    }
  }

  void SignalAll(int signal) const {
    for (const Rank& rank : ranks_) rank.Signal(signal);
  }

  bool Reap(pid_t wanted) {
    int how = 0;
    const pid_t process = waitpid(wanted, &how, WNOHANG);
    const auto rank = std::ranges::find(ranks_, process, &Rank::process);
    if (rank == ranks_.end()) return process > 0;
    rank->running = false;
    if (how == 0 || failed_at_) return true;
    status_ = WIFSIGNALED(how) ? 128 + WTERMSIG(how) : WEXITSTATUS(how);
    failed_at_ = Clock::now();
    SignalAll(SIGTERM);
    std::cerr << "polydev: rank " + std::to_string(rank->number()) +
                     (WIFSIGNALED(how)
                          ? std::string(" was ended by a signal: ") + strsignal(WTERMSIG(how))
                          : " exited with " + std::to_string(status_)) +
                     "; stopping the job\n";
    return true;
  }

  sigset_t mask_;  // From before.
  int signals_;
  std::list<Rank> ranks_;
  std::optional<Clock::time_point> failed_at_;
  int status_ = 0;
};

}  // namespace

int Launch(const Options& options) {
  CheckOptions(options);
  return Job(options).Watch();
}

}  // namespace polydev::launch
