// Figures that another process measures.
#ifndef POLYDEV_TOOLS_BENCH_CHILD_H_
#define POLYDEV_TOOLS_BENCH_CHILD_H_

#include <string>

namespace polydev::bench {

// Runs a shell command, in which $BENCH is the folder of the benchmarks' files, and returns its
// output.
std::string OutputOf(const std::string& command);

}  // namespace polydev::bench

#endif  // POLYDEV_TOOLS_BENCH_CHILD_H_
