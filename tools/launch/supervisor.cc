#include "tools/launch/supervisor.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <cstring>
#include <iostream>
#include <map>
#include "tools/launch/output.h"
#include "tools/launch/processes.h"
#include "tools/launch/rank.h"
#include "tools/launch/shutdown.h"
#include "tools/launch/signals.h"

namespace polydev::launch {
namespace {

using namespace std::chrono_literals;
using Audience = SignalRouter::Audience;
using Receiver = SignalRouter::Receiver;

// How long the launcher stays after the ranks, for output from children that they left running.
constexpr auto kWaitForChildren = 1s;
// How long the launcher stays for a stalled reader once it has been asked to end.
constexpr auto kWaitForReader = 2s;

class Supervisor {
 public:
  Supervisor(const Options& options, const sigset_t& mask, File launcher)
      : launcher_(std::move(launcher)), output_(options.label), shutdown_(options.grace) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    RankStarter starter(options, mask);
    try {
      for (uint32_t local_rank = 0; local_rank < options.ranks; ++local_rank) {
        const uint32_t rank = starter.RankOf(local_rank);
        ranks_[starter.Start(local_rank, output_.AddRank(rank))] = rank;
      }
      // The witness starts last, so that every rank has received what the witness has.
      auto [ours, theirs] = MakeChannel();
      witness_ = StartWitness(theirs);
      witness_reports_ = std::move(ours);
      setsid();
      output_.Start();
    } catch (const std::exception&) {
      for (const auto& [process, rank] : ranks_) kill(process, SIGKILL);
      throw;
    }
  }

  void Run() {
    for (std::optional<Clock::time_point> next; !Advance(next);) Await(next);
    if (witness_ != 0 && kill(witness_, SIGKILL) == 0) waitpid(witness_, nullptr, 0);
    witness_ = 0;
    FinishOutput();
    send(launcher_.get(), &ending_, sizeof ending_, MSG_NOSIGNAL);
  }

 private:
  // Returns the processes of the job.
  std::vector<Process> Job() const {
    std::vector<Process> job = Descendants({witness_});
    if (job.empty()) {  // /proc may be another PID namespace's.
      for (const auto& [process, rank] : ranks_) job.push_back({process, getpgid(process)});
    }
    return job;
  }

  void Send(int signal, Audience audience) const {
    std::vector<Process> job = Job();
    std::vector<Process> addressed;
    std::ranges::copy_if(job, std::back_inserter(addressed), [&](const Process& process) {
      return audience == Audience::kAll ||
             (audience == Audience::kOtherGroups && process.group != launcher_group_);
    });
    SignalEach(addressed, signal, launcher_group_);
    // A stopped process handles no signal until it continues.
    for (const Process& process : job) {
      if (process.stopped && IsFatal(signal) && !paused_at_) kill(process.id, SIGCONT);
    }
  }

  void Deliver(int signal, Audience audience, Clock::time_point now) {
    // A rank that had SIGWINCH from the terminal may have asked for its size before Resize set it.
    Send(signal, signal == SIGWINCH && output_.labelled() ? Audience::kAll : audience);
    if (signal == SIGINT && audience != Audience::kAll) group_interrupted_ = true;
    if (Pauses(signal)) {
      paused_at_ = paused_at_.value_or(now);
      // The kernel discards the other pausing signals in a group that no shell controls, unless a
      // handler takes them. The handlers get one window before those groups are stopped for sure.
      if (signal != SIGSTOP) StopOtherGroups(now);
    } else if (signal == SIGCONT && paused_at_) {
      shutdown_.Postpone(now - *paused_at_);
      paused_at_.reset();
      if (witness_ != 0 && audience == Audience::kAll) kill(witness_, SIGCONT);
      Wake();
    }
  }

  // Continues what was stopped after the sender of a SIGCONT had passed it.
  void Wake() const {
    for (const Process& process : Job()) {
      if (process.stopped) kill(process.id, SIGCONT);
    }
  }

  void StopOtherGroups(Clock::time_point now) {
    router_.Report(SIGSTOP, Receiver::kLauncher, now);
    router_.Report(SIGSTOP, Receiver::kWitness, now);
  }

  void Receive(int signal, Receiver receiver) {
    router_.Report(signal, receiver, Clock::now());
    if (receiver != Receiver::kWitness) shutdown_.NoteSignal(signal, Clock::now());
    if (signal == SIGWINCH) output_.Resize();
  }

  // Returns false once the other end has closed.
  bool ReceiveReports(const File& channel, Receiver receiver) {
    for (int signal = 0;;) {
      const ssize_t count = recv(channel.get(), &signal, sizeof signal, MSG_DONTWAIT);
      if (count <= 0) return count < 0 && errno == EAGAIN;
      Receive(signal, receiver);
    }
  }

  // Collects one child that has ended, if there is any. Ranks' orphans are children too.
  bool Reap(pid_t wanted) {
    int how = 0;
    const pid_t process = waitpid(wanted, &how, WNOHANG);
    if (process == witness_) witness_ = 0;
    const auto rank = ranks_.extract(process);
    if (rank && how != 0 && ending_.status == 0) {
      ending_.status = WIFSIGNALED(how) ? 128 + WTERMSIG(how) : WEXITSTATUS(how);
      ending_.by_interrupt = WIFSIGNALED(how) && WTERMSIG(how) == SIGINT;
      failure_ =
          "rank " + std::to_string(rank.mapped()) +
          (WIFSIGNALED(how) ? std::string(" was ended by a signal: ") + strsignal(WTERMSIG(how))
                            : " exited with " + std::to_string(ending_.status));
    }
    // The signal that ended the rank may not have been reported yet.
    if (rank && !decide_at_ && (how != 0 || ranks_.empty()))
      decide_at_ = Clock::now() + SignalRouter::kWindow;
    return process > 0;
  }

  // Sleeps until `next` or until something happens, and takes note of what has happened.
  void Await(std::optional<Clock::time_point> next) {
    std::array<pollfd, 3> watched = {{{signals_.get(), POLLIN, 0},
                                      {launcher_.get(), POLLIN, 0},
                                      {witness_reports_.get(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), MillisecondsUntil(next, Clock::now()));
    for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
      if (info.ssi_signo == SIGCHLD) {
        Reap(static_cast<pid_t>(info.ssi_pid));  // Of several that have ended, this was the first.
      } else {
        Receive(static_cast<int>(info.ssi_signo), Receiver::kSupervisor);
      }
    }
    while (Reap(-1)) {
    }
    if (!ReceiveReports(witness_reports_, Receiver::kWitness)) witness_reports_ = {};
    if (launcher_ && !ReceiveReports(launcher_, Receiver::kLauncher)) {
      launcher_ = {};
      paused_at_.reset();
      shutdown_.Hurry(Clock::now());
    }
    // Nobody can report SIGSTOP, but it shows in the witness when the launcher's group gets it.
    siginfo_t stop{};
    if (witness_ != 0 && waitid(P_PID, witness_, &stop, WSTOPPED | WNOHANG) == 0 &&
        stop.si_pid != 0)
      StopOtherGroups(Clock::now());
  }

  // Does what is due. Returns true if the job is over, and else sets `next` to the next deadline.
  bool Advance(std::optional<Clock::time_point>& next) {
    const Clock::time_point now = Clock::now();
    while (const auto due = router_.TakeDue(now)) {
      if (launcher_ || !Pauses(due->signal)) Deliver(due->signal, due->audience, now);
    }
    next = router_.next_due();
    const bool ending = ranks_.empty() || shutdown_.begun() || decide_at_;
    if (!ending || paused_at_) return false;
    const std::vector<Process> job = Job();
    // Whether a SIGINT was Ctrl-C is known only when its window has closed.
    if (job.empty() && !(ending_.by_interrupt && (next || now < decide_at_))) {
      if (!failure_.empty() && !shutdown_.begun()) output_.Say(failure_);
      return true;
    }
    if (!shutdown_.begun()) {
      if (decide_at_ > now) KeepEarlier(next, decide_at_.value_or(now));
      if (decide_at_ > now || job.empty()) return false;
      // As in a shell, what a successful job has left in the background runs on.
      if (failure_.empty() && shutdown_.RecentRequest(now) == 0) return true;
      const std::string plan = shutdown_.Begin(now);
      if (!failure_.empty()) output_.Say(failure_ + "; " + plan);
    }
    shutdown_.Review(job, now);
    if (const int signal = shutdown_.TakeDue(now)) {
      if (signal == SIGKILL && shutdown_.kills() == 1 && launcher_)
        output_.Say("killing what has not ended in time; --grace allows more");
      Send(signal, Audience::kAll);
    }
    KeepEarlier(next, shutdown_.next_due().value_or(now));
    if (shutdown_.gave_up() && !job.empty())
      output_.Say("process " + std::to_string(job.front().id) + " cannot be killed, and is left");
    return shutdown_.gave_up();
  }

  // Waits until the ranks' output is written. If the wait is cut short, the relays go on after the
  // launcher has returned, so nothing is lost.
  void FinishOutput() {
    const Clock::time_point start = Clock::now();
    const int request = shutdown_.RecentRequest(start);
    const auto wait_until = [&](const auto& done) {
      for (auto pause = 1ms; !done(); pause = std::min(pause + 1ms, 20ms)) {
        const Clock::time_point now = Clock::now();
        const int signal = request != 0 ? request : shutdown_.RecentRequest(now);
        if (!launcher_ || (signal != 0 && now - start > kWaitForReader)) {
          if (ending_.status == 0) ending_.status = 128 + signal;
          return;
        }
        Await(now + pause);
      }
    };
    wait_until([&] { return output_.idle() || Clock::now() - start > kWaitForChildren; });
    output_.Flush();
    wait_until([&] { return output_.flushed(); });
    ending_.lingers = !output_.idle() || !output_.flushed();
    ending_.by_interrupt &= group_interrupted_;
    if (ending_.status == 0) ending_.status = output_.status();
  }

  const pid_t launcher_group_ = getpgrp();
  const File signals_ = WatchSignals(WatchedSignals());
  File launcher_;  // Empty once the launcher has died.
  File witness_reports_;
  pid_t witness_ = 0;
  std::map<pid_t, uint32_t> ranks_;  // Those that are running, by process.
  Output output_;
  SignalRouter router_;
  Shutdown shutdown_;
  std::optional<Clock::time_point> paused_at_;
  std::optional<Clock::time_point> decide_at_;  // When to decide on a shutdown.
  bool group_interrupted_ = false;
  std::string failure_;  // How the first rank failed.
  Ending ending_;
};

}  // namespace

void Supervise(const Options& options, const sigset_t& mask, File launcher) {
  try {
    Rename("rank-supervisor");
    Supervisor supervisor(options, mask, std::move(launcher));
    supervisor.Run();
    // Only the relays are left, which the destructor waits for. An ordinary signal may end that.
    close(STDIN_FILENO);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  } catch (const std::exception& error) {
    std::cerr << std::string("polydev: ") + error.what() + "\n";
    _exit(1);
  }
  _exit(0);
}

}  // namespace polydev::launch
