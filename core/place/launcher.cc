#include "core/place/launcher.h"

#include <unistd.h>

#include <array>

#include "core/base/environment.h"
#include "core/base/error.h"
#include "core/place/place.h"

namespace polydev::core {
namespace {

// The names of one launcher's variables.
struct Family {
  const char* launcher;
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* local_size;
  std::array<const char*, 4> job;  // The variables whose values together identify the job.
  // Slurm sets a rank in a plain batch script too. Only a task that srun started also has a size.
  bool rank_alone_means_no_launch = false;
};

// In the order in which they are tried.
constexpr std::array<Family, 6> kFamilies = {{
    {"polydev",
     "POLYDEV_RANK",
     "POLYDEV_WORLD_SIZE",
     "POLYDEV_LOCAL_RANK",
     "POLYDEV_LOCAL_SIZE",
     {}},
    {"Paddle",
     "PADDLE_TRAINER_ID",
     "PADDLE_TRAINERS_NUM",
     "PADDLE_LOCAL_RANK",
     "PADDLE_LOCAL_SIZE",
     {"PADDLE_MASTER", "PADDLE_TRAINER_ENDPOINTS"}},
    {"torchrun",
     "RANK",
     "WORLD_SIZE",
     "LOCAL_RANK",
     "LOCAL_WORLD_SIZE",
     {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT"}},
    {"Open MPI",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     {}},
    {"MPICH", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", {}},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", nullptr, {}, true},
}};

std::optional<uint32_t> ReadNumber(const char* name) {
  const auto value = Variable(name);
  if (!value) return std::nullopt;
  const auto number = ParseNumber(*value, kLargestIndex);
  if (!number) FailMalformed(name, *value, "a whole number from 0 to 2147483647");
  return static_cast<uint32_t>(*number);
}

// Names the job by the first set of variables that has any value, or else by the parent process.
std::string JobOf(const Family& family) {
  using Names = std::array<const char*, 4>;
  for (const Names& names : {Names{"POLYDEV_JOB"}, family.job, Names{"PMIX_NAMESPACE"},
                             Names{"SLURM_JOB_ID", "SLURM_STEP_ID"}, Names{"POLYDEV_MASTER"}}) {
    std::string job;
    for (const char* name : names) {
      if (const auto value = name != nullptr ? Variable(name) : std::nullopt) job += *value + "/";
    }
    if (!job.empty()) return job;
  }
  return Concat("parent ", getppid());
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
    launch.job = JobOf(family);
    launch.several_hosts = family.local_size != nullptr
                               ? ReadNumber(family.local_size).value_or(*world_size) < *world_size
                               : ReadNumber("SLURM_STEP_NUM_NODES").value_or(1) > 1;
    launch.rank = *rank;
    launch.world_size = *world_size;
    return launch;
  }
  return std::nullopt;
}

}  // namespace polydev::core
