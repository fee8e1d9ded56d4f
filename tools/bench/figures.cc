#include "tools/bench/figures.h"

#include <cstdio>
#include <map>
#include <vector>

namespace polydev::bench {
namespace {

std::vector<Figure>& Figures() {
  static std::vector<Figure> figures;
  return figures;
}

struct Median {
  double nanoseconds;
  double counter;
};

class Recorder : public benchmark::ConsoleReporter {
 public:
  Recorder() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.aggregate_name != "median" && run.repetitions > 1) continue;
      ConsoleReporter::ReportRuns({run});
      const auto counter = run.counters.find("figure");
      medians_[run.run_name.function_name] = {
          run.GetAdjustedRealTime(), counter != run.counters.end() ? counter->second.value : 0};
    }
  }

  const Median* Find(const std::string& name) const {
    const auto found = medians_.find(name);
    return found != medians_.end() ? &found->second : nullptr;
  }

 private:
  std::map<std::string, Median> medians_;
};

std::string Number(double value, const std::string& unit) {
  char text[64];
  (void)std::snprintf(text, sizeof text, value >= 999.5 ? "%.0f %s" : "%.3g %s", value,
                      unit.c_str());
  return text;
}

std::string Time(double nanoseconds) {
  if (nanoseconds >= 999.5e3) return Number(nanoseconds / 1e6, "ms");
  return nanoseconds >= 999.5 ? Number(nanoseconds / 1e3, "us") : Number(nanoseconds, "ns");
}

void PrintRow(const std::string& name, const std::string& ours, const std::string& baseline,
              const std::string& figure, const std::string& target) {
  std::printf("%-30s %-14s %-14s %-16s %s\n", name.c_str(), ours.c_str(), baseline.c_str(),
              figure.c_str(), target.c_str());
}

// The result and its unit.
std::pair<double, std::string> Compare(const Figure& figure, const Median& ours,
                                       const Median& baseline) {
  switch (figure.comparison) {
    case Comparison::kExtraNanoseconds: return {ours.nanoseconds - baseline.nanoseconds, "ns more"};
    case Comparison::kSpeedUp: return {baseline.nanoseconds / ours.nanoseconds, "x as fast"};
    case Comparison::kCounterRatio: return {ours.counter / baseline.counter, "x as much"};
    case Comparison::kCounterExtra: return {ours.counter - baseline.counter, figure.unit + " more"};
    case Comparison::kCounter: break;
  }
  return {ours.counter, figure.unit};
}

void PrintFigure(const Figure& figure, const Median& ours, const Median& baseline) {
  const bool counter = !figure.unit.empty();
  const bool speed_up = figure.comparison == Comparison::kSpeedUp;
  const auto [value, unit] = Compare(figure, ours, baseline);
  std::string target;
  if (figure.target) {
    const bool holds = speed_up ? value >= *figure.target : value <= *figure.target;
    target = (speed_up ? "at least " : "at most ") +
             Number(*figure.target, holds ? "(holds)" : "(MISSED)");
  }
  const auto show = [&](const Median& median) {
    return counter ? Number(median.counter, figure.unit) : Time(median.nanoseconds);
  };
  PrintRow(figure.name, show(ours), show(baseline), Number(value, unit), target);
}

}  // namespace

std::optional<std::vector<std::string>> ReadFlags(int argc, char** argv, int repetitions) {
  // Interleaving lets the machine's drift hit both sides of a figure alike. Later flags win.
  std::string defaults[] = {"--benchmark_repetitions=" + std::to_string(repetitions),
                            "--benchmark_enable_random_interleaving=true",
                            "--benchmark_min_time=0.1"};
  std::vector<char*> args = {argv[0]};
  for (std::string& flag : defaults) args.push_back(flag.data());
  args.insert(args.end(), argv + 1, argv + argc);
  int count = static_cast<int>(args.size());
  benchmark::Initialize(&count, args.data());
  std::vector<std::string> others(args.begin() + 1, args.begin() + count);
  for (const std::string& other : others) {
    if (!other.starts_with("--")) continue;
    (void)std::fprintf(stderr, "%s: unknown flag %s\n", argv[0], other.c_str());
    return std::nullopt;
  }
  return others;
}

void AddFigure(Figure figure) {
  for (const auto& [side, body] :
       {std::pair("/polydev", figure.ours), std::pair("/baseline", figure.baseline)}) {
    auto* added = benchmark::RegisterBenchmark((figure.name + side).c_str(), body)->UseRealTime();
    if (figure.iterations != 0) added->Iterations(figure.iterations);
    if (figure.repetitions != 0) added->Repetitions(figure.repetitions);
  }
  Figures().push_back(std::move(figure));
}

bool RunFigures() {
  Recorder recorder;
  if (benchmark::RunSpecifiedBenchmarks(&recorder) == 0) return false;
  std::printf("\n");
  PrintRow("FIGURE", "POLYDEV", "BASELINE", "RESULT", "TARGET");
  for (const Figure& figure : Figures()) {
    const Median* ours = recorder.Find(figure.name + "/polydev");
    const Median* baseline = recorder.Find(figure.name + "/baseline");
    if (ours != nullptr && baseline != nullptr) PrintFigure(figure, *ours, *baseline);
  }
  return true;
}

}  // namespace polydev::bench
