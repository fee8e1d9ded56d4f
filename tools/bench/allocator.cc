// Cached allocations and frees through the public API, on `sim`.

#include <chrono>
#include <filesystem>
#include <memory>
#include <random>
#include "tools/bench/figures.h"
#include "tools/bench/virtual_block.h"
#include "tools/replay/player.h"

namespace polydev::bench {
namespace {

using replay::Trace;

class SimPlayer : public replay::Player {
 public:
  explicit SimPlayer(const Trace& trace) : Player(trace, Emptied()) {}

 private:
  // So that no benchmark inherits another's blocks.
  static Device Emptied() {
    const Device device("sim:0");
    Allocator(device).EmptyCache();
    return device;
  }
};

// The time of each step from `begin` on, once two earlier passes have filled the cache.
template <class Player>
double NanosecondsPerStep(const Trace& trace, size_t begin) {
  Player player(trace);
  std::chrono::duration<double, std::nano> time{};
  for (int pass = 0; pass < 3; ++pass) {
    player.ReleaseAll();
    player.Play(0, begin);
    const auto start = std::chrono::steady_clock::now();
    player.Play(begin, trace.steps.size());
    time = std::chrono::steady_clock::now() - start;
  }
  return time.count() / static_cast<double>(trace.steps.size() - begin);
}

// `live` blocks of 256 bytes to 4 KiB, and then a random one replaced, again and again.
Trace Churn(uint32_t live) {
  std::mt19937_64 random(live);
  Trace trace = {.slots = live};
  const auto allocate = [&](uint32_t slot) {
    trace.steps.push_back({.bytes = 256 * (1 + random() % 16), .slot = slot, .allocates = true});
  };
  for (uint32_t slot = 0; slot < live; ++slot) allocate(slot);
  for (int i = 0; i < 200'000; ++i) {
    const auto slot = static_cast<uint32_t>(random() % live);
    trace.steps.push_back({.slot = slot});
    allocate(slot);
  }
  trace.lines.resize(trace.steps.size());
  return trace;
}

template <class Player>
double ChurnTime(uint32_t live) {
  return NanosecondsPerStep<Player>(Churn(live), live);
}

// `measure` is called with a null pointer to each side's kind of player.
template <class Measure>
void Add(const std::string& name, const char* unit, std::optional<double> target,
         const Measure& measure) {
  const auto side = [measure](auto* player) {
    return [=](benchmark::State& state) {
      while (state.KeepRunning()) state.counters["figure"] = measure(player);
    };
  };
  AddFigure({.name = name,
             .comparison = Comparison::kCounterRatio,
             .target = target,
             .ours = side(static_cast<SimPlayer*>(nullptr)),
             .baseline = side(static_cast<VirtualBlockPlayer*>(nullptr)),
             .unit = unit,
             .iterations = 1});
}

}  // namespace

void AddAllocatorFigures(const std::vector<std::string>& traces) {
  for (const std::string& path : traces) {
    const auto trace = std::make_shared<const Trace>(replay::ReadTrace(path));
    if (trace->steps.empty())
      throw Error(POLYDEV_INVALID_ARGUMENT, path + " has no events to time");
    Add("alloc_" + std::filesystem::path(path).stem().string(), "ns/event", 1.25,
        [trace]<class Player>(Player*) { return NanosecondsPerStep<Player>(*trace, 0); });
  }
  for (const uint32_t live : {10'000, 1'000'000}) {
    Add("alloc_among_" + std::to_string(live), "ns/event", std::nullopt,
        [live]<class Player>(Player*) { return ChurnTime<Player>(live); });
  }
  Add("alloc_growth", "x", 1, []<class Player>(Player*) {
    return ChurnTime<Player>(1'000'000) / ChurnTime<Player>(10'000);
  });
}

}  // namespace polydev::bench
