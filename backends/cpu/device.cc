#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "backends/common/hook.h"
#include "backends/common/host_memory.h"
#include "backends/common/host_module.h"
#include "backends/cpu/hooks.h"

namespace polydev::backend::cpu {
namespace {

// The value in the first line "key : value" of a file in /proc, or "".
std::string ReadField(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t start = line.find_first_not_of(" \t:", key.size());
    if (line.starts_with(key) && start != std::string::npos) return line.substr(start);
  }
  return "";
}

uint64_t ReadMemoryField(std::string_view key, const char* path = "/proc/meminfo") {
  return std::strtoull(ReadField(path, key).c_str(), nullptr, 10) * 1024;
}

// What `ulimit` still allows of a resource, whose use is the field `key` of /proc/self/status.
uint64_t RoomUnder(int resource, std::string_view key) {
  rlimit limit = {};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return UINT64_MAX;
  return limit.rlim_cur -
         std::min<uint64_t>(limit.rlim_cur, ReadMemoryField(key, "/proc/self/status"));
}

polydev_status QueryMemory(polydev_plugin_device* /*device*/, uint64_t* free_bytes,
                           uint64_t* total_bytes) {
  return Guard([&] {
    *total_bytes = ReadMemoryField("MemTotal");
    *free_bytes = std::min({ReadMemoryField("MemAvailable"), *total_bytes,
                            RoomUnder(RLIMIT_AS, "VmSize"), RoomUnder(RLIMIT_DATA, "VmData")});
    if (*total_bytes == 0) throw Failure(POLYDEV_UNAVAILABLE, "/proc/meminfo cannot be read");
  });
}

}  // namespace

polydev_status Describe(polydev_plugin_context* /*context*/, uint32_t /*ordinal*/,
                        polydev_device_info* info) {
  return Guard([&] {
    const std::string model = ReadField("/proc/cpuinfo", "model name");
    SetText(info->name, model.empty() ? "Host processor" : model);
    SetText(info->architecture, kHostArchitecture);
    info->flags = POLYDEV_DEVICE_HOST_ACCESSIBLE;
    info->total_memory = ReadMemoryField("MemTotal");
    info->max_allocation = info->total_memory + ReadMemoryField("SwapTotal");
    info->alignment = kHostAlignment;
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0)
      info->compute_units = static_cast<uint32_t>(CPU_COUNT(&cores));
  });
}

const polydev_memory_info_table kMemoryInfoTable = {.size = sizeof kMemoryInfoTable,
                                                    .query = QueryMemory};

}  // namespace polydev::backend::cpu
