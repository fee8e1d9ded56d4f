// What the launcher that started this process says about it.
#ifndef POLYDEV_CORE_PLACE_LAUNCHER_H_
#define POLYDEV_CORE_PLACE_LAUNCHER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace polydev::core {

struct Launch {
  std::string_view launcher;  // "torchrun"
  uint32_t rank = 0;
  uint32_t world_size = 1;
  std::optional<uint32_t> local_rank;
  std::string_view local_rank_variable;
  bool several_hosts = false;  // As far as the launcher tells.
  std::string job;             // The same for all of its ranks, and for no other job at this time.
};

// Takes every field from the first family of variables that is present, since an outer launcher's
// describe its own tasks and not ours. Throws if that family is incomplete or malformed. A local
// rank may stand alone, for a process that only picks its device with it.
std::optional<Launch> DetectLaunch();

}  // namespace polydev::core

#endif  // POLYDEV_CORE_PLACE_LAUNCHER_H_
