#include "core/place/launcher.h"

#include <gtest/gtest.h>

#include <array>

#include "core/base/error.h"
#include "tests/support/system.h"

namespace polydev::core {
namespace {

using test::SetEnv;

std::string Outcome() {
  try {
    const auto launch = DetectLaunch();
    if (!launch) return "none";
    return Concat(launch->launcher, " ", launch->rank, "/", launch->world_size, " ",
                  launch->local_rank ? std::to_string(*launch->local_rank) : "-");
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Launcher, EachFamilyIsReadWholeAndBeatsThoseAfterIt) {
  const std::vector<std::array<std::string, 4>> last_to_first = {
      {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
      {"MPICH", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
      {"Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
      {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK"},
      {"Paddle", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_RANK"},
      {"polydev", "POLYDEV_RANK", "POLYDEV_WORLD_SIZE", "POLYDEV_LOCAL_RANK"}};
  EXPECT_EQ(Outcome(), "none");
  int n = 0;
  for (const auto& [launcher, rank, size, local] : last_to_first) {
    ++n;
    SetEnv(rank, std::to_string(10 + n));
    SetEnv(size, std::to_string(20 + n));
    EXPECT_EQ(Outcome(), Concat(launcher, " ", 10 + n, "/", 20 + n, " -"));
    SetEnv(local, std::to_string(n));
    EXPECT_EQ(Outcome(), Concat(launcher, " ", 10 + n, "/", 20 + n, " ", n));
  }
}

TEST(Launcher, ASlurmBatchScriptIsOneRank) {
  SetEnv("SLURM_PROCID", "0");
  SetEnv("SLURM_LOCALID", "3");
  EXPECT_EQ(Outcome(), "none");
}

TEST(Launcher, ALocalRankMayStandAlone) {
  SetEnv("LOCAL_RANK", "6");
  EXPECT_EQ(Outcome(), "torchrun 0/1 6");
}

TEST(Launcher, HalfAFamilyOrABadNumberIsAnError) {
  SetEnv("WORLD_SIZE", "2");
  test::ExpectMentions(Outcome(), {"WORLD_SIZE is set but RANK is not"});
  SetEnv("RANK", "2");
  test::ExpectMentions(Outcome(), {"RANK=2 must be below WORLD_SIZE=2"});
  SetEnv("RANK", "one");
  test::ExpectMentions(Outcome(), {"RANK='one' is malformed"});
}

}  // namespace
}  // namespace polydev::core
