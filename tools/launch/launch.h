// `polydev launch`: starting a job's ranks on this host, and watching them.
//
// The command runs as three processes:
//
//   launcher            What the shell started. It reports its signals to the supervisor, pauses on
//   |                   Ctrl-Z and returns the job's status (launch.cc).
//   +- supervisor       The ranks' parent, in a session of its own. It passes signals on, relays
//      |                output and ends the job (supervisor.h).
//      +- ranks
//      +- witness       Tells which signals the ranks have already received (signals.h).
//
// The first two are separate so that either can kill the job when the other is killed, and so that
// output is still relayed after the shell has its prompt back.
#ifndef POLYDEV_TOOLS_LAUNCH_LAUNCH_H_
#define POLYDEV_TOOLS_LAUNCH_LAUNCH_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace polydev::launch {

struct Options {
  uint32_t ranks = 1;  // On each node.
  uint32_t nodes = 1;
  uint32_t node_rank = 0;
  std::string master;
  std::string device;
  bool label = false;
  bool bind = false;
  std::optional<double> grace;  // Seconds for each step of ending a job; see Shutdown.
  std::vector<std::string> command;
};

// Returns the status of the first rank that fails, as a shell gives it, or 0. Throws
// polydev::Error for malformed options. Call it while the process has one thread.
int Launch(const Options& options);

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_LAUNCH_H_
