#include "tools/bench/against.h"

#include <polydev/loader.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>
#include "tools/bench/child.h"
#include "tools/bench/figures.h"

namespace polydev::bench {
namespace {

// For each figure's name, its result and then its measurement of Polydev.
using Round = std::map<std::string, std::array<double, 2>>;
constexpr size_t kResult = 0;
constexpr size_t kMeasurement = 1;

std::string Quote(const std::string& word) {
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

double MedianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

void PrintComparison(const Figure& figure, const std::vector<Round>& ours,
                     const std::vector<Round>& theirs) {
  const auto result = [&](const std::vector<Round>& rounds) {
    std::vector<double> values;
    values.reserve(rounds.size());
    for (const Round& round : rounds) values.push_back(round.at(figure.name)[kResult]);
    return FormatResult(figure, MedianOf(values));
  };
  std::vector<double> ratios;
  for (size_t i = 0; i < ours.size(); ++i) {
    const double now = ours[i].at(figure.name)[kMeasurement];
    const double before = theirs[i].at(figure.name)[kMeasurement];
    ratios.push_back(now == before ? 1 : now / before);  // Some counters are 0 in both.
  }
  std::printf("%-34s %-20s %-20s %.2f (%.2f to %.2f)\n", figure.name.c_str(), result(ours).c_str(),
              result(theirs).c_str(), MedianOf(ratios), std::ranges::min(ratios),
              std::ranges::max(ratios));
}

}  // namespace

bool RunRound() {
  Round round;
  for (const Measured& measured : MeasureFigures())
    round[measured.figure->name] = {measured.result(), measured.ours};
  std::puts(nlohmann::json(round).dump().c_str());
  return !round.empty();
}

void CompareWithRelease(const std::filesystem::path& tree, int rounds,
                        const std::vector<std::string>& arguments) {
  const std::filesystem::path library = tree / "lib" / POLYDEV_LIBRARY_NAME;
  if (!std::filesystem::exists(library))
    throw std::runtime_error("--against needs an installed tree, but there is no " +
                             library.string());
  std::string command = "/proc/" + std::to_string(getpid()) + "/exe " + kRoundFlag;
  for (const std::string& argument : arguments) command += " " + Quote(argument);
  const std::array<std::string, 2> commands = {
      command, "POLYDEV_LIBRARY=" + Quote(std::filesystem::absolute(library)) + " PYTHONPATH=" +
                   Quote(std::filesystem::canonical(tree).parent_path()) + " " + command};

  std::array<std::vector<Round>, 2> sides;
  for (int round = 0; round < rounds; ++round) {
    (void)std::fprintf(stderr, "Round %d of %d\n", round + 1, rounds);
    for (const int side : {round % 2, 1 - round % 2}) {
      // The last line follows Google Benchmark's own report.
      const std::string output = OutputOf(commands.at(side));
      sides.at(side).push_back(nlohmann::json::parse(output.substr(output.rfind('{'))));
    }
  }
  std::printf("\n%-34s %-20s %-20s %s\n", "FIGURE", "THIS BUILD", "OTHER RELEASE",
              "COST, THIS OVER OTHER (RANGE)");
  for (const Figure& figure : AllFigures()) {
    if (sides[0][0].contains(figure.name)) PrintComparison(figure, sides[0], sides[1]);
  }
}

}  // namespace polydev::bench
