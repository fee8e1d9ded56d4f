// Which signals the launcher passes on, and to whom.
#ifndef POLYDEV_TOOLS_LAUNCH_SIGNALS_H_
#define POLYDEV_TOOLS_LAUNCH_SIGNALS_H_

#include <optional>
#include <vector>
#include "tools/launch/system.h"

namespace polydev::launch {

// Returns SIGCHLD and the signals that are passed on: all that can be caught, except those of a
// fault in the launcher itself, and except SIGHUP under nohup.
sigset_t WatchedSignals();

// Whether the signal pauses a process, as Ctrl-Z does.
bool Pauses(int signal);
// Whether the signal is a request to end, as Ctrl-C is.
bool AsksToEnd(int signal);
// Whether the signal ends a process that has no handler for it.
bool IsFatal(int signal);

// Works out which of the job's processes still need a signal, so that each gets it once.
//
// A signal does not say whom else its sender addressed. `kill PID` reaches the launcher alone,
// Ctrl-C and `kill %1` reach the launcher's process group, and Slurm or systemd signal every
// process. So three processes report what they receive, and the router compares the reports that
// arrive within a short window:
//
//   launcher  witness  supervisor  The signal went to     It is passed on to
//   yes       no       either      the launcher           all of the job
//   yes       yes      no          the launcher's group   the job's processes in other groups
//   either    yes      yes         every process          nobody
//
// The witness is an idle sibling of the ranks in the launcher's group. The supervisor is the
// ranks' parent, so a signal to it alone counts as one to the launcher.
class SignalRouter {
 public:
  static constexpr std::chrono::milliseconds kWindow{100};

  enum class Receiver { kLauncher, kWitness, kSupervisor };
  enum class Audience { kAll, kOtherGroups, kNobody };
  struct Delivery {
    int signal;
    Audience audience;
  };

  void Report(int signal, Receiver receiver, Clock::time_point now);
  // Removes and returns the oldest signal whose window has closed.
  std::optional<Delivery> TakeDue(Clock::time_point now);
  // When the oldest window closes.
  std::optional<Clock::time_point> next_due() const;

 private:
  struct Window {
    int signal;
    Clock::time_point closes;
    bool launcher = false;
    bool witness = false;
    bool supervisor = false;
  };

  std::vector<Window> open_;  // Oldest first.
};

// Starts the witness as a child of this process, which must have WatchedSignals() blocked. The
// witness sends each signal's number, as an int, through `reports`.
pid_t StartWitness(const File& reports);

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_SIGNALS_H_
