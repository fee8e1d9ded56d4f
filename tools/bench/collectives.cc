// Collectives on two ranks, beside Open MPI's. Each side is a job of its own.

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <polydev/polydev.hpp>
#include "tools/bench/child.h"
#include "tools/bench/collectives/timing.h"
#include "tools/bench/figures.h"

namespace polydev::bench {
namespace {

using Times = std::map<std::pair<std::string, uint64_t>, double>;

// Our side runs the `polydev` command of the tree whose library is being measured.
Times RunJob(bool ours) {
  const nlohmann::json report = nlohmann::json::parse(OutputOf(
      ours
          ? R"(polydev="${POLYDEV_LIBRARY%/*}/../bin/polydev"; "$polydev" launch -n 2 --bind --type cpu -- "$polydev" bench collectives --json)"
          : R"(mpirun --allow-run-as-root -n 2 --use-hwthread-cpus --bind-to hwthread --mca pml ob1 --mca btl self,vader "$BENCH/collectives/mpi")"));
  Times times;
  for (const auto& result : report.at("results"))
    times[{result.at("op"), result.at("bytes")}] = result.at("us");
  return times;
}

// One job gives all figures. The first call runs the jobs, the two sides in turns.
double TimeOf(int job_count, bool ours, const std::string& op, uint64_t bytes) {
  static const std::array<std::vector<Times>, 2> jobs = [&] {
    std::array<std::vector<Times>, 2> sides;
    for (int i = 0; i < 2 * job_count; ++i) sides.at(i % 2).push_back(RunJob(i % 2 == 1));
    return sides;
  }();
  std::vector<double> times;
  for (const Times& job : jobs.at(ours ? 1 : 0)) times.push_back(job.at({op, bytes}));
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// Adds a figure for the geometric mean over the sizes.
void AddOne(int jobs, const std::string& name, const std::string& op,
            const std::vector<uint64_t>& sizes, double speed_up) {
  const auto side = [=](bool ours) {
    return [=](benchmark::State& state) {
      double product = 1;
      while (state.KeepRunning()) {
        for (const uint64_t bytes : sizes) product *= TimeOf(jobs, ours, op, bytes);
      }
      state.counters["figure"] = std::pow(product, 1.0 / static_cast<double>(sizes.size()));
    };
  };
  AddFigure({.name = name,
             .comparison = Comparison::kCounterRatio,
             .target = 1 / speed_up,
             .ours = side(true),
             .baseline = side(false),
             .unit = "us",
             .iterations = 1,
             .repetitions = 2});
}

}  // namespace

void AddCollectiveFigures(int jobs) {
  for (const std::string op : {"all_reduce", "all_gather"}) {
    for (const uint64_t bytes : kCollectiveBytes)
      AddOne(jobs, op + "_" + std::to_string(bytes), op, {bytes}, 1);
    AddOne(jobs, op + "_mean", op, {kCollectiveBytes.begin(), kCollectiveBytes.end()}, 3);
  }
}

}  // namespace polydev::bench
