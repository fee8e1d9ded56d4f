// Starting a job's ranks on this host, and watching them.
#ifndef POLYDEV_TOOLS_LAUNCH_LAUNCH_H_
#define POLYDEV_TOOLS_LAUNCH_LAUNCH_H_

#include <cstdint>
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
  std::vector<std::string> command;
};

// Returns the status of the first rank that fails, as a shell gives it, or 0. Throws
// polydev::Error.
int Launch(const Options& options);

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_LAUNCH_H_
