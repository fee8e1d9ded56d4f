// What POLYDEV_VALIDATE and POLYDEV_TRACE cost. A process reads them once, so each side is a child.
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <polydev/polydev.hpp>

#include "tools/bench/child.h"
#include "tools/bench/figures.h"

namespace polydev::bench {
namespace {

void MeasureInChild(benchmark::State& state, const std::string& place,
                    const std::string& assignment) {
  const auto trace = std::filesystem::temp_directory_path() /
                     ("polydev-bench-" + std::to_string(getpid()) + ".json");
  setenv("BENCH_TRACE", trace.c_str(), 1);
  const std::string command = "POLYDEV_SIM_DEVICES=1 " + assignment + " /proc/" +
                              std::to_string(getpid()) + "/exe " + kSwitchFlag + " " + place;
  while (state.KeepRunning()) {
    state.counters["figure"] = std::stod(OutputOf(command));
  }
  std::filesystem::remove(trace);
}

}  // namespace

int TimeCopies(const std::string& place) {
  constexpr int kRounds = 20;
  constexpr int kCopies = 1000;
  const Device device(place);
  const Stream stream = Stream::Create(device);
  const Buffer buffer = Buffer::Allocate(device, 128);
  auto start = std::chrono::steady_clock::now();
  for (int round = -1; round < kRounds; ++round) {
    if (round == 0) start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCopies; ++i) stream.Copy(buffer, buffer.At(64), 64);
    stream.Synchronize();
  }
  std::printf(
      "%f\n",
      std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() /
          (kRounds * kCopies));
  return 0;
}

void AddSwitchFigures() {
  for (const std::string place : {"cpu", "sim"}) {
    for (const auto& [name, assignment] :
         {std::pair("validate_on_", "POLYDEV_VALIDATE=1"),
          std::pair("trace_on_", "POLYDEV_TRACE=\"$BENCH_TRACE\"")}) {
      AddFigure({.name = name + place,
                 .comparison = Comparison::kCounter,
                 .ours = [place, on = assignment](
                             benchmark::State& state) { MeasureInChild(state, place, on); },
                 .baseline = [place](benchmark::State& state) { MeasureInChild(state, place, ""); },
                 .unit = "ns/copy",
                 .iterations = 1});
    }
  }
}

}  // namespace polydev::bench
