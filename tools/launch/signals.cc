#include "tools/launch/signals.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <algorithm>

namespace polydev::launch {

sigset_t WatchedSignals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
    sigdelset(&signals, fault);
  // Other ignored signals are still passed on. A script's `&` ignores SIGINT for the launcher, and
  // the ranks inherit that, but a rank that installs a handler wants the signal.
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler == SIG_IGN) sigdelset(&signals, SIGHUP);
  return signals;
}

bool Pauses(int signal) {
  return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU || signal == SIGSTOP;
}

bool AsksToEnd(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

bool IsFatal(int signal) {
  return !Pauses(signal) && signal != SIGCONT && signal != SIGWINCH && signal != SIGURG &&
         signal != SIGCHLD;
}

void SignalRouter::Report(int signal, Receiver receiver, Clock::time_point now) {
  // As in the kernel, pausing and continuing cancel each other. But the witness's report of a pause
  // may arrive after the launcher's report that the kernel refused that pause.
  std::erase_if(open_, [&](const Window& window) {
    if (signal == SIGCONT) return Pauses(window.signal);
    return Pauses(signal) && window.signal == SIGCONT && receiver != Receiver::kWitness;
  });
  auto window = std::ranges::find(open_, signal, &Window::signal);
  if (window == open_.end()) window = open_.insert(window, {signal, now + kWindow});
  window->launcher |= receiver == Receiver::kLauncher;
  window->witness |= receiver == Receiver::kWitness;
  window->supervisor |= receiver == Receiver::kSupervisor;
}

std::optional<SignalRouter::Delivery> SignalRouter::TakeDue(Clock::time_point now) {
  while (!open_.empty() && open_.front().closes <= now) {
    const Window window = open_.front();
    open_.erase(open_.begin());
    if (!window.launcher && !window.supervisor) continue;
    if (!window.witness) return Delivery{window.signal, Audience::kAll};
    return Delivery{window.signal, window.supervisor ? Audience::kNobody : Audience::kOtherGroups};
  }
  return std::nullopt;
}

std::optional<Clock::time_point> SignalRouter::next_due() const {
  return open_.empty() ? std::nullopt : std::optional(open_.front().closes);
}

pid_t StartWitness(const File& reports) {
  const pid_t parent = getpid();
  const pid_t witness = fork();
  if (witness < 0) FailSystem("cannot start a process");
  if (witness != 0) return witness;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Rename("signal-witness");
  dup2(reports.get(), 0);
  closefrom(1);
  const sigset_t signals = WatchedSignals();
  while (getppid() == parent) {
    if (const int signal = sigwaitinfo(&signals, nullptr); signal > 0)
      send(0, &signal, sizeof signal, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace polydev::launch
