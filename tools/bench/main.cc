#include <cstdio>
#include <string>
#include <vector>

#include "tools/bench/figures.h"

int main(int argc, char** argv) try {
  using namespace polydev::bench;
  if (argc == 3 && std::string(argv[1]) == kStartUpFlag) return StartUp(argv[2]);
  if (argc == 3 && std::string(argv[1]) == kSwitchFlag) return TimeCopies(argv[2]);

  // Interleaving lets the machine's drift hit both sides of a figure alike. Later flags win.
  std::string defaults[] = {"--benchmark_repetitions=9",
                            "--benchmark_enable_random_interleaving=true",
                            "--benchmark_min_time=0.1"};
  std::vector<char*> args = {argv[0]};
  for (std::string& flag : defaults) args.push_back(flag.data());
  args.insert(args.end(), argv + 1, argv + argc);
  int count = static_cast<int>(args.size());
  benchmark::Initialize(&count, args.data());
  if (benchmark::ReportUnrecognizedArguments(count, args.data())) return 2;

  AddDispatchFigures();
  AddStreamFigures();
  AddStartUpFigures();
  AddSwitchFigures();
  return RunFigures() ? 0 : 1;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "bench: %s\n", error.what());
  return 1;
}
