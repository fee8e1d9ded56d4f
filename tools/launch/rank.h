// Starting the ranks' processes.
#ifndef POLYDEV_TOOLS_LAUNCH_RANK_H_
#define POLYDEV_TOOLS_LAUNCH_RANK_H_

#include <sys/resource.h>
#include <sys/types.h>
#include <array>
#include <string>
#include "tools/launch/launch.h"
#include "tools/launch/system.h"

namespace polydev::launch {

// Forks the ranks, and holds them back until it is destroyed. Only then do they run the command, so
// none runs if another cannot be started.
//
// At a terminal the ranks stay in the launcher's process group. Like the commands of a pipeline
// they can then read the terminal, and the shell's job control applies to them. Without a terminal
// each rank has a session of its own, so that its `kill 0` reaches only its own children.
class RankStarter {
 public:
  // `mask` is the signal mask that the ranks start with.
  RankStarter(const Options& options, const sigset_t& mask);

  uint32_t RankOf(uint32_t local_rank) const;
  // `output` is the rank's standard output and standard error; an empty File is inherited.
  pid_t Start(uint32_t local_rank, const std::array<File, 2>& output);

 private:
  void SetVariables(uint32_t local_rank) const;
  [[noreturn]] void BecomeRank(uint32_t local_rank, const std::array<File, 2>& output);

  const Options& options_;
  const sigset_t mask_;
  const std::string job_;
  const bool at_terminal_;
  const pid_t parent_;
  rlimit files_{};                         // The limit that the ranks are to have.
  std::array<File, 2> gate_ = MakePipe();  // The ranks wait for its end.
};

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_RANK_H_
