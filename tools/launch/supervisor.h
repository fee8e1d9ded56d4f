// The process that is the ranks' parent. launch.h shows its place.
#ifndef POLYDEV_TOOLS_LAUNCH_SUPERVISOR_H_
#define POLYDEV_TOOLS_LAUNCH_SUPERVISOR_H_

#include "tools/launch/launch.h"
#include "tools/launch/system.h"

namespace polydev::launch {

// What the supervisor sends to the launcher when the job is over.
struct Ending {
  int status = 0;
  // Ctrl-C ended a rank. The launcher must then end by SIGINT too, or a shell would go on with the
  // next command of its loop or script.
  bool by_interrupt = false;
  // The supervisor stays to relay output, so the launcher must not wait for it.
  bool lingers = false;
};

// Runs the job in this process, a child of the launcher that has WatchedSignals() blocked. `mask`
// is the signal mask from before. The launcher sends each signal's number, as an int, through
// `launcher`, and if that channel closes the job is ended.
[[noreturn]] void Supervise(const Options& options, const sigset_t& mask, File launcher);

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_SUPERVISOR_H_
