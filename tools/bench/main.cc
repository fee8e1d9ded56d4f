#include <cstdio>
#include <string>
#include <vector>

#include <cstdlib>
#include "tools/bench/figures.h"

int main(int argc, char** argv) try {
  using namespace polydev::bench;
  if (argc == 3 && std::string(argv[1]) == kStartUpFlag) return StartUp(argv[2]);
  if (argc == 3 && std::string(argv[1]) == kSwitchFlag) return TimeCopies(argv[2]);

  setenv("POLYDEV_SIM_DEVICES", "1", 0);
  setenv("POLYDEV_SIM_MEMORY", "80GiB", 0);

  // Interleaving lets the machine's drift hit both sides of a figure alike. Later flags win.
  std::string defaults[] = {"--benchmark_repetitions=9",
                            "--benchmark_enable_random_interleaving=true",
                            "--benchmark_min_time=0.1"};
  std::vector<char*> args = {argv[0]};
  for (std::string& flag : defaults) args.push_back(flag.data());
  args.insert(args.end(), argv + 1, argv + argc);
  int count = static_cast<int>(args.size());
  benchmark::Initialize(&count, args.data());
  const std::vector<std::string> traces(args.begin() + 1, args.begin() + count);
  for (const std::string& trace : traces) {
    if (trace.starts_with("--"))
      return benchmark::ReportUnrecognizedArguments(count, args.data()) ? 2 : 0;
  }

  AddDispatchFigures();
  AddStreamFigures();
  AddStartUpFigures();
  AddSwitchFigures();
  AddAllocatorFigures(traces);
  return RunFigures() ? 0 : 1;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "bench: %s\n", error.what());
  return 1;
}
