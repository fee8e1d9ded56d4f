// Graphs and random numbers on `cpu`.

#include <algorithm>
#include <chrono>
#include <polydev/polydev.hpp>
#include <random>
#include "tools/bench/figures.h"

namespace polydev::bench {
namespace {

using Clock = std::chrono::steady_clock;

double Since(Clock::time_point start) {
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

struct Job {
  void Queue(int copies) const {
    for (int i = 0; i < copies; ++i) stream.Copy(buffer, buffer.At(64), 64);
  }
  Graph Capture(int copies) const {
    return Graph::Capture(stream, [&] { Queue(copies); });
  }

  Stream stream = Stream::Create(Device("cpu"));
  Buffer buffer = stream.Allocate(128);
};

// The median of back-to-back rounds, which keep the worker awake.
void TimeRounds(benchmark::State& state, bool replay, bool until_done) {
  const Job job;
  const Graph graph = job.Capture(1000);
  std::vector<double> times(201);
  while (state.KeepRunning()) {
    for (double& time : times) {
      const Clock::time_point start = Clock::now();
      replay ? graph.Replay(job.stream) : job.Queue(1000);
      time = Since(start);
      job.stream.Synchronize();
      if (until_done) time = Since(start);
    }
    std::ranges::sort(times);
    state.counters["figure"] = times[times.size() / 2];
  }
}

void TimeEachNode(benchmark::State& state, int nodes, bool replay) {
  const Job job;
  const Graph graph = job.Capture(nodes);
  while (state.KeepRunning()) {
    const Clock::time_point start = Clock::now();
    for (int done = 0; done < 1'000'000; done += nodes)
      replay ? graph.Replay(job.stream) : void(job.Capture(nodes));
    job.stream.Synchronize();
    state.counters["figure"] = Since(start) / 1e6;
  }
}

// Each round forks to a second stream and joins again.
void TimeEachFork(benchmark::State& state, int rounds) {
  const Job job = {.stream = Stream::Create(Device("sim"))};
  const Stream side = Stream::Create(job.stream.device());
  while (state.KeepRunning()) {
    const Clock::time_point start = Clock::now();
    for (int done = 0; done < 100'000; done += rounds) {
      Graph::Capture(job.stream, [&] {
        for (int round = 0; round < rounds; ++round) {
          side.Wait(job.stream);
          side.Fill(job.buffer, 1, 'x');
          job.stream.Wait(side);
        }
      });
    }
    state.counters["figure"] = Since(start) / 1e5;
  }
}

constexpr size_t kValues = 1 << 20;

void DrawOnStream(benchmark::State& state) {
  const Stream stream = Stream::Create(Device("cpu"));
  std::vector<float> values(kValues);
  while (state.KeepRunning()) {
    stream.Draw(values.data(), kValues, POLYDEV_DRAW_UNIFORM_F32);
    stream.Synchronize();
  }
}

void DrawWithTwister(benchmark::State& state) {
  std::mt19937 twister(std::random_device{}());
  std::uniform_real_distribution<float> uniform;
  std::vector<float> values(kValues);
  while (state.KeepRunning()) {
    for (float& value : values) value = uniform(twister);
    benchmark::DoNotOptimize(values.data());
    benchmark::ClobberMemory();
  }
}

}  // namespace

void AddGraphFigures() {
  using benchmark::State;
  for (const bool until_done : {false, true}) {
    AddFigure({.name = until_done ? "graph_1000_finish" : "graph_1000_submit",
               .comparison = Comparison::kCounterRatio,
               .target = until_done ? 1 : 0.05,
               .ours = [=](State& state) { TimeRounds(state, true, until_done); },
               .baseline = [=](State& state) { TimeRounds(state, false, until_done); },
               .unit = "ns",
               .iterations = 1});
  }
  for (const bool replay : {false, true}) {
    AddFigure({.name = replay ? "graph_replay_1e5_to_1e3" : "graph_capture_1e5_to_1e3",
               .comparison = Comparison::kCounterRatio,
               .ours = [=](State& state) { TimeEachNode(state, 100'000, replay); },
               .baseline = [=](State& state) { TimeEachNode(state, 1000, replay); },
               .unit = "ns/node",
               .iterations = 1});
  }
  AddFigure({.name = "graph_forks_1e5_to_1e3",
             .comparison = Comparison::kCounterRatio,
             .ours = [](State& state) { TimeEachFork(state, 100'000); },
             .baseline = [](State& state) { TimeEachFork(state, 1000); },
             .unit = "ns/fork",
             .iterations = 1});
  AddFigure({.name = "uniform_float32_1Mi",
             .comparison = Comparison::kSpeedUp,
             .target = 4,
             .ours = DrawOnStream,
             .baseline = DrawWithTwister});
}

}  // namespace polydev::bench
