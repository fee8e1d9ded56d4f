// What a process pays for loading the library and resolving `cpu`. The baseline does neither.
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <polydev/polydev.hpp>
#include <string_view>

#include "tools/bench/figures.h"

namespace polydev::bench {
namespace {

constexpr int kFirstCountStatus = 100;

int CountLoaded() {
  int count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* total) {
        const std::string_view path = info->dlpi_name;
        if (!path.ends_with("/" POLYDEV_LIBRARY_NAME) && !path.ends_with("/libpolydev_cpu.so"))
          ++*static_cast<int*>(total);
        return 0;
      },
      &count);
  return count;
}

void Spawn(benchmark::State& state, const char* side) {
  const char* args[] = {"/proc/self/exe", kStartUpFlag, side, nullptr};
  while (state.KeepRunning()) {
    pid_t child = 0;
    int status = 0;
    if (posix_spawn(&child, args[0], nullptr, nullptr, const_cast<char**>(args), environ) != 0 ||
        waitpid(child, &status, 0) != child || WEXITSTATUS(status) < kFirstCountStatus) {
      throw Error(POLYDEV_FAILED, "a start-up run failed");
    }
    state.counters["figure"] = WEXITSTATUS(status) - kFirstCountStatus;
  }
}

}  // namespace

// The exit status tells how many shared objects were opened, the core and the `cpu` plugin aside.
int StartUp(const std::string& side) {
  const int before = CountLoaded();
  if (side == "polydev") Device("cpu").name();
  return kFirstCountStatus + CountLoaded() - before;
}

void AddStartUpFigures() {
  const Body ours = [](benchmark::State& state) { Spawn(state, "polydev"); };
  const Body baseline = [](benchmark::State& state) { Spawn(state, "baseline"); };
  AddFigure({.name = "start_up_other_libraries",
             .comparison = Comparison::kCounter,
             .target = 0,
             .ours = ours,
             .baseline = baseline,
             .unit = "opened",
             .iterations = 1});
  AddFigure({.name = "start_up_process_time",
             .comparison = Comparison::kSpeedUp,
             .ours = ours,
             .baseline = baseline});
}

}  // namespace polydev::bench
