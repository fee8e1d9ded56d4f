#include "tools/bench/child.h"

#include <array>
#include <cstdio>
#include <filesystem>
#include <stdexcept>

namespace polydev::bench {

std::string OutputOf(const std::string& command) {
  const auto program = std::filesystem::read_symlink("/proc/self/exe");
  setenv("BENCH", (program.string() + ".runfiles/polydev/tools/bench").c_str(), 1);
  // NOLINTNEXTLINE(bugprone-command-processor): callers quote each word that the user gave.
  FILE* child = popen(command.c_str(), "r");
  std::string output;
  for (std::array<char, 4096> line{};
       child != nullptr && std::fgets(line.data(), line.size(), child) != nullptr;)
    output += line.data();
  if (child == nullptr || pclose(child) != 0) throw std::runtime_error(command + " failed");
  return output;
}

}  // namespace polydev::bench
