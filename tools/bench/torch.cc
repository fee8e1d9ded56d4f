// torch.distributed on two ranks, beside its Gloo backend. `./dev bench` names the interpreter.

#include <nlohmann/json.hpp>
#include "tools/bench/child.h"
#include "tools/bench/collectives/timing.h"
#include "tools/bench/figures.h"

namespace polydev::bench {
namespace {

// One job gives all figures of both sides. The first call runs the jobs.
double TimeOf(int job_count, const std::string& backend, const std::string& name) {
  static const std::vector<nlohmann::json> jobs = [&] {
    std::vector<nlohmann::json> all(job_count);
    for (nlohmann::json& job : all) {
      job = nlohmann::json::parse(OutputOf(
          R"(OMP_NUM_THREADS=1 "$POLYDEV_FRAMEWORKS_PYTHON" -m torch.distributed.run --standalone )"
          R"(--local-addr=127.0.0.1 --nproc-per-node=2 "$BENCH/torch_ranks.py")"));
    }
    return all;
  }();
  std::vector<double> times(jobs.size());
  for (size_t i = 0; i < jobs.size(); ++i) times.at(i) = jobs.at(i).at(backend).at(name);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void AddOne(int jobs, const std::string& name, std::optional<double> target) {
  const auto side = [jobs, name](const char* backend) {
    return [=](benchmark::State& state) {
      while (state.KeepRunning()) state.counters["figure"] = TimeOf(jobs, backend, name);
    };
  };
  AddFigure({.name = "torch_" + name,
             .comparison = Comparison::kCounterRatio,
             .target = target,
             .ours = side("polydev"),
             .baseline = side("gloo"),
             .unit = "us",
             .iterations = 1,
             .repetitions = 2});
}

}  // namespace

void AddTorchFigures(int jobs) {
  for (const uint64_t bytes : kCollectiveBytes)
    AddOne(jobs, "all_reduce_" + std::to_string(bytes), 1.0 / 3);
  AddOne(jobs, "ddp_step", std::nullopt);
}

}  // namespace polydev::bench
