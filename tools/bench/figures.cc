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
  std::printf("%-34s %-16s %-16s %-16s %s\n", name.c_str(), ours.c_str(), baseline.c_str(),
              figure.c_str(), target.c_str());
}

void PrintFigure(const Measured& measured) {
  const Figure& figure = *measured.figure;
  const bool speed_up = figure.comparison == Comparison::kSpeedUp;
  const double result = measured.result();
  std::string target;
  if (figure.target) {
    const bool holds = speed_up ? result >= *figure.target : result <= *figure.target;
    target = (speed_up ? "at least " : "at most ") +
             Number(*figure.target, holds ? "(holds)" : "(MISSED)");
  }
  const auto show = [&](double median) {
    return figure.unit.empty() ? Time(median) : Number(median, figure.unit);
  };
  PrintRow(figure.name, show(measured.ours), show(measured.baseline), FormatResult(figure, result),
           target);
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

const std::vector<Figure>& AllFigures() { return Figures(); }

double Measured::result() const {
  switch (figure->comparison) {
    case Comparison::kExtraNanoseconds:
    case Comparison::kCounterExtra: return ours - baseline;
    case Comparison::kSpeedUp: return baseline / ours;
    case Comparison::kCounterRatio: return ours / baseline;
    case Comparison::kCounter: break;
  }
  return ours;
}

std::string FormatResult(const Figure& figure, double result) {
  switch (figure.comparison) {
    case Comparison::kExtraNanoseconds: return Number(result, "ns more");
    case Comparison::kSpeedUp: return Number(result, "x as fast");
    case Comparison::kCounterRatio: return Number(result, "x as much");
    case Comparison::kCounterExtra: return Number(result, figure.unit + " more");
    case Comparison::kCounter: break;
  }
  return Number(result, figure.unit);
}

std::vector<Measured> MeasureFigures() {
  Recorder recorder;
  benchmark::RunSpecifiedBenchmarks(&recorder);
  std::vector<Measured> all;
  for (const Figure& figure : Figures()) {
    const Median* ours = recorder.Find(figure.name + "/polydev");
    const Median* baseline = recorder.Find(figure.name + "/baseline");
    const auto value = figure.unit.empty() ? &Median::nanoseconds : &Median::counter;
    if (ours != nullptr && baseline != nullptr)
      all.push_back({&figure, ours->*value, baseline->*value});
  }
  return all;
}

bool RunFigures() {
  const std::vector<Measured> all = MeasureFigures();
  if (all.empty()) return false;
  std::printf("\n");
  PrintRow("FIGURE", "POLYDEV", "BASELINE", "RESULT", "TARGET");
  for (const Measured& measured : all) PrintFigure(measured);
  return true;
}

}  // namespace polydev::bench
