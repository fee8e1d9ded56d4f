// Finding this process's role in a distributed job. A launcher (polydev launch, torchrun, mpirun,
// srun and so on) starts one process for each rank, and describes the job in environment variables.
// Each launcher has its own family of names for those variables.
#ifndef POLYDEV_CORE_PLACE_LAUNCHER_H_
#define POLYDEV_CORE_PLACE_LAUNCHER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace polydev::core {

struct Launch {
  std::string_view launcher;  // Its name, for messages: "torchrun".
  uint32_t rank = 0;
  uint32_t world_size = 1;
  std::optional<uint32_t> local_rank;    // The rank among the job's processes on this host.
  std::string_view local_rank_variable;  // The variable that holds `local_rank`, for messages.
  bool several_hosts = false;            // False also if the launcher does not say.
  std::string job;  // A name that all ranks share, and no other running job has.
};

// Returns nothing if no launcher's variables are set, and throws if they are incomplete or
// malformed. A local rank may be set alone, for a process that needs it only to pick a device.
//
// Launchers nest, as when srun starts torchrun, and the outer one's variables describe its own
// tasks. So the families are tried from the innermost, and all fields come from the first found.
std::optional<Launch> DetectLaunch();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_PLACE_LAUNCHER_H_
