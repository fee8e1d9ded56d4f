// Compares this build's figures with another release's, in one run.
//
// A process loads one copy of the library. So this program runs itself for each release in turn,
// several times over, and the machine's drift hits both releases alike.
#ifndef POLYDEV_TOOLS_BENCH_AGAINST_H_
#define POLYDEV_TOOLS_BENCH_AGAINST_H_

#include <filesystem>
#include <string>
#include <vector>

namespace polydev::bench {

// `tree` is the other release's installed tree. The Python and PyTorch figures need the tree that
// is a Python package: FOLDER/polydev after `./dev site FOLDER`. `arguments` go to every child.
void CompareWithRelease(const std::filesystem::path& tree, int rounds,
                        const std::vector<std::string>& arguments);

// The children get this flag. They print their measurements for the parent, in place of a table.
inline constexpr const char* kRoundFlag = "--one-round";
bool RunRound();

}  // namespace polydev::bench

#endif  // POLYDEV_TOOLS_BENCH_AGAINST_H_
