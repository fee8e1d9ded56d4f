// The baseline of `polydev bench collectives`. It prints the same JSON.

#include <openmpi/mpi.h>
#include <cstdio>
#include "tools/bench/collectives/timing.h"

int main(int argc, char** argv) try {
  using namespace polydev::bench;
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const auto slowest = [](double time) {
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return time;
  };
  const char* separator = "{\"results\": [";
  for (const bool gather : {false, true}) {
    for (const uint64_t bytes : kCollectiveBytes) {
      const std::vector<float> in = InputsOf(rank, bytes / sizeof(float));
      std::vector<float> out(in.size() * (gather ? ranks : 1));
      const auto count = static_cast<int>(in.size());
      const auto call = [&] {
        gather ? MPI_Allgather(in.data(), count, MPI_FLOAT, out.data(), count, MPI_FLOAT,
                               MPI_COMM_WORLD)
               : MPI_Allreduce(in.data(), out.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
      };
      call();
      CheckResult(out, gather, ranks);
      const double time = TimeCollective(call, slowest);
      if (rank == 0)
        std::printf(R"(%s{"op": "%s", "bytes": %lu, "us": %f})", separator,
                    gather ? "all_gather" : "all_reduce", bytes, time);
      separator = ", ";
    }
  }
  if (rank == 0) std::puts("]}");
  return MPI_Finalize();
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
