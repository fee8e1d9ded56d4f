// Finding and signalling all processes of a job.
#ifndef POLYDEV_TOOLS_LAUNCH_PROCESSES_H_
#define POLYDEV_TOOLS_LAUNCH_PROCESSES_H_

#include <sys/types.h>
#include <cstdint>
#include <set>
#include <vector>

namespace polydev::launch {

struct Process {
  bool Ignores(int signal) const { return (ignored_signals >> (signal - 1) & 1) != 0; }

  pid_t id = 0;
  pid_t group = 0;
  bool stopped = false;
  uint64_t ignored_signals = 0;  // Bit 0 is signal 1.
};

// Returns this process's children, their children and so on, in whatever group or session they
// are, parents first. It leaves out the processes in `except` and those below them. A caller that
// is a subreaper (PR_SET_CHILD_SUBREAPER) also finds those whose parents have ended.
std::vector<Process> Descendants(const std::set<pid_t>& except = {});

// Sends `signal` once to each process. A whole group is signalled in one call, which also covers a
// child that is being forked. The members of `shared_group` are signalled one by one, because that
// group also holds processes that are not the job's.
void SignalEach(const std::vector<Process>& processes, int signal, pid_t shared_group);

}  // namespace polydev::launch

#endif  // POLYDEV_TOOLS_LAUNCH_PROCESSES_H_
