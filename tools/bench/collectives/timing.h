// How collectives are checked and timed, be they Polydev's or the baseline's.
#ifndef POLYDEV_TOOLS_BENCH_COLLECTIVES_TIMING_H_
#define POLYDEV_TOOLS_BENCH_COLLECTIVES_TIMING_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace polydev::bench {

inline constexpr std::array<uint64_t, 5> kCollectiveBytes = {8, 4 << 10, 256 << 10, 4 << 20,
                                                             64 << 20};

// Small whole numbers, whose sums are exact.
inline float InputOf(uint32_t rank, size_t index) {
  return static_cast<float>((index + rank * size_t{7}) % 251);
}

inline std::vector<float> InputsOf(uint32_t rank, size_t count) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = InputOf(rank, i);
  return values;
}

inline void CheckResult(const std::vector<float>& result, bool gathered, uint32_t ranks) {
  const size_t count = result.size() / (gathered ? ranks : 1);
  for (size_t i = 0; i < result.size(); ++i) {
    float expected = gathered ? InputOf(static_cast<uint32_t>(i / count), i % count) : 0;
    for (uint32_t rank = 0; !gathered && rank < ranks; ++rank) expected += InputOf(rank, i);
    if (result[i] != expected)
      throw std::runtime_error("element " + std::to_string(i) +
                               " of a collective's result is wrong");
  }
}

// The microseconds of one call, as the median of rounds of 10 ms or more. `slowest` gives the
// largest of the ranks' numbers, and so keeps them in step.
template <class Call, class Slowest>
double TimeCollective(const Call& call, const Slowest& slowest) {
  const auto round = [&](int calls) {
    slowest(0.0);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call();
    return slowest(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count());
  };
  int calls = 1;
  while (round(calls) < 10'000) calls *= 2;
  std::array<double, 7> times{};
  for (double& time : times) time = round(calls) / calls;
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace polydev::bench

#endif  // POLYDEV_TOOLS_BENCH_COLLECTIVES_TIMING_H_
