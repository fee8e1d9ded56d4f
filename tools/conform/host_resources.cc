#include "tools/conform/host_resources.h"

#include <malloc.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace polydev::conform {
namespace {

// The number after `key` in a file of /proc, or 0.
int64_t ReadField(const char* path, const std::string& key) {
  std::ifstream file(path);
  int64_t value = 0;
  for (std::string word; file >> word;) {
    if (word == key && file >> value) break;
  }
  return value;
}

}  // namespace

uint64_t AvailableHostMemory() {
  auto available = static_cast<uint64_t>(ReadField("/proc/meminfo", "MemAvailable:")) * 1024;
  const auto apply = [&](const std::filesystem::path& limit_file,
                         const std::filesystem::path& usage_file) {
    uint64_t limit = 0;
    uint64_t used = 0;
    if (std::ifstream(limit_file) >> limit && std::ifstream(usage_file) >> used) {
      available = std::min(available, limit - std::min(used, limit));
    }
  };
  apply("/sys/fs/cgroup/memory/memory.limit_in_bytes",
        "/sys/fs/cgroup/memory/memory.usage_in_bytes");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      apply("/sys/fs/cgroup" / group / "memory.max", "/sys/fs/cgroup" / group / "memory.current");
      if (group.empty()) break;
    }
  }
  return available;
}

Holdings Holdings::Now() {
  const struct mallinfo2 heap = mallinfo2();
  return {.resident_bytes = ReadField("/proc/self/status", "VmRSS:") * 1024,
          .heap_bytes = static_cast<int64_t>(heap.uordblks + heap.hblkhd),
          .threads = ReadField("/proc/self/status", "Threads:"),
          .descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})};
}

}  // namespace polydev::conform
