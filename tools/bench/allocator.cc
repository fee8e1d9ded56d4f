// Cached allocations and frees through the public API, on `sim`.

#include <chrono>
#include <filesystem>
#include <memory>
#include <random>
#include "tools/bench/allocator_scale.h"
#include "tools/bench/figures.h"
#include "tools/bench/virtual_block.h"
#include "tools/replay/player.h"

namespace polydev::bench {
namespace {

using replay::Trace;

class SimPlayer : public replay::Player {
 public:
  explicit SimPlayer(const Trace& trace) : Player(trace, Emptied()) {}

  static uint64_t DriverCalls() {
    const polydev_memory_stats stats = Allocator(Device("sim:0")).stats();
    return stats.page_operations + stats.segment_operations;
  }

 private:
  // So that no benchmark inherits another's blocks.
  static Device Emptied() {
    const Device device("sim:0");
    Allocator(device).EmptyCache();
    return device;
  }
};

// The time of each step from `begin` on, once two earlier passes have filled the cache. With
// `cached`, it leaves out each slice of 512 steps in which the driver was called.
template <class Player>
double NanosecondsPerStep(const Trace& trace, size_t begin, bool cached) {
  const size_t end = trace.steps.size();
  Player player(trace);
  for (int pass = 0; pass < 2; ++pass) {
    player.Play(0, end);
    player.ReleaseAll();
  }
  player.Play(0, begin);
  std::chrono::duration<double, std::nano> time{};
  size_t timed = 0;
  for (size_t first = begin, count = 0; first < end; first += count) {
    count = std::min(cached ? 512 : end, end - first);
    const uint64_t calls = Player::DriverCalls();
    const auto start = std::chrono::steady_clock::now();
    player.Play(first, first + count);
    const auto stop = std::chrono::steady_clock::now();
    if (cached && Player::DriverCalls() != calls) continue;
    time += stop - start;
    timed += count;
  }
  return time.count() / static_cast<double>(timed);
}

// `live` blocks of 256 bytes to 4 KiB, and then a random one replaced, again and again.
Trace Churn(uint32_t live) {
  std::mt19937_64 random(live);
  Trace trace = {.slots = live};
  const auto allocate = [&](uint32_t slot) {
    trace.steps.push_back({.bytes = 256 * (1 + random() % 16), .slot = slot, .allocates = true});
  };
  for (uint32_t slot = 0; slot < live; ++slot) allocate(slot);
  std::uniform_int_distribution<uint32_t> any_slot(0, live - 1);
  for (int i = 0; i < 200'000; ++i) {
    const uint32_t slot = any_slot(random);
    trace.steps.push_back({.slot = slot});
    allocate(slot);
  }
  trace.lines.resize(trace.steps.size());
  return trace;
}

template <class Player>
double ChurnTime(uint32_t live) {
  return NanosecondsPerStep<Player>(Churn(live), live, false);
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
    for (const bool cached : {true, false}) {
      Add((cached ? "alloc_" : "replay_") + std::filesystem::path(path).stem().string(), "ns/event",
          cached ? std::optional(1.25) : std::nullopt,
          [=]<class Player>(Player*) { return NanosecondsPerStep<Player>(*trace, 0, cached); });
    }
  }
  for (const uint32_t live : {10'000, 1'000'000}) {
    Add("alloc_among_" + std::to_string(live), "ns/event", std::nullopt,
        [live]<class Player>(Player*) { return ChurnTime<Player>(live); });
  }
  Add("alloc_growth", "x", 1, []<class Player>(Player*) {
    return ChurnTime<Player>(1'000'000) / ChurnTime<Player>(10'000);
  });
  AddAllocatorScaleFigures();
}

}  // namespace polydev::bench
