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

  const auto traces = ReadFlags(argc, argv, 9);
  if (!traces) return 2;

  AddDispatchFigures();
  AddStreamFigures();
  AddGraphFigures();
  AddCollectiveFigures();
  AddPythonFigures();
  AddTorchFigures();
  AddStartUpFigures();
  AddSwitchFigures();
  AddAllocatorFigures(*traces);
  return RunFigures() ? 0 : 1;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "bench: %s\n", error.what());
  return 1;
}
