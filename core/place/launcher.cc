#include "core/place/launcher.h"

#include <array>

#include "core/base/environment.h"
#include "core/base/error.h"
#include "core/place/place.h"

namespace polydev::core {
namespace {

struct Family {
  const char* launcher;
  const char* rank;
  const char* world_size;
  const char* local_rank;
  // Slurm gives a batch script a rank too; only a step that srun started has a size.
  bool rank_alone_means_no_launch = false;
};

constexpr std::array<Family, 6> kFamilies = {{
    {"polydev", "POLYDEV_RANK", "POLYDEV_WORLD_SIZE", "POLYDEV_LOCAL_RANK"},
    {"Paddle", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_RANK"},
    {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"MPICH", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", true},
}};

std::optional<uint32_t> ReadNumber(const char* name) {
  const auto value = Variable(name);
  if (!value) return std::nullopt;
  const auto number = ParseNumber(*value, kLargestIndex);
  if (!number) FailMalformed(name, *value, "a whole number from 0 to 2147483647");
  return static_cast<uint32_t>(*number);
}

}  // namespace

std::optional<Launch> DetectLaunch() {
  for (const Family& family : kFamilies) {
    const auto rank = ReadNumber(family.rank);
    const auto world_size = ReadNumber(family.world_size);
    Launch launch{.launcher = family.launcher,
                  .local_rank = ReadNumber(family.local_rank),
                  .local_rank_variable = family.local_rank};
    if (!world_size && family.rank_alone_means_no_launch) continue;
    if (!rank && !world_size) {
      if (launch.local_rank) return launch;
      continue;
    }
    if (!rank || !world_size) {
      Fail(POLYDEV_INVALID_ARGUMENT, rank ? family.rank : family.world_size, " is set but ",
           rank ? family.world_size : family.rank, " is not; set both, as ", family.launcher,
           " does, or neither");
    }
    if (*rank >= *world_size) {
      Fail(POLYDEV_INVALID_ARGUMENT, family.rank, "=", *rank, " must be below ", family.world_size,
           "=", *world_size);
    }
    launch.rank = *rank;
    launch.world_size = *world_size;
    return launch;
  }
  return std::nullopt;
}

}  // namespace polydev::core
