// Figures that show whether an operation's cost grows faster than its count.
#ifndef POLYDEV_TOOLS_BENCH_SCALE_H_
#define POLYDEV_TOOLS_BENCH_SCALE_H_

#include <chrono>
#include <functional>
#include <string>

namespace polydev::bench {

// Does a job of `count` items, and returns the time that the job took without its preparation.
using ScaledJob = std::function<std::chrono::nanoseconds(int count)>;

// Adds the figure `scale_NAME`: the time for each item at ten times the usual count, over the time
// for each item at the usual count. A linear job gives 1, and a quadratic one 10.
void AddScaleFigure(const std::string& name, int usual_count, const ScaledJob& job);

// A process reads POLYDEV_VALIDATE once, so the validated jobs run this program again, with this
// flag, a job's name and a count. The child prints the job's nanoseconds.
inline constexpr const char* kValidatedFlag = "--time-validated";
int TimeValidatedJob(const std::string& name, int count);

}  // namespace polydev::bench

#endif  // POLYDEV_TOOLS_BENCH_SCALE_H_
