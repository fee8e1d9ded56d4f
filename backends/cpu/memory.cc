#include <cstring>

#include "backends/common/hook.h"
#include "backends/common/host_memory.h"
#include "backends/cpu/hooks.h"

namespace polydev::backend::cpu {
namespace {

polydev_status Fill(polydev_plugin_device* /*device*/, polydev_plugin_stream* /*stream*/,
                    polydev_address address, uint64_t size, const void* pattern,
                    uint32_t pattern_size, uint32_t flags) {
  return Guard([&] {
    CheckFlags(flags);
    FillWithPattern(AsPointer(address), size, pattern, pattern_size);
  });
}

}  // namespace

polydev_status Allocate(polydev_plugin_device* /*device*/, uint64_t size,
                        polydev_address* address) {
  return Guard([&] { *address = AsAddress(MapPages(size)); });
}

polydev_status Free(polydev_plugin_device* /*device*/, polydev_address address, uint64_t size) {
  return Guard([&] { UnmapPages(AsPointer(address), size); });
}

polydev_status Copy(polydev_plugin_device* /*device*/, polydev_plugin_stream* /*stream*/,
                    uint64_t destination, uint64_t source, uint64_t size, uint32_t flags) {
  return Guard([&] {
    CheckFlags(flags, POLYDEV_COPY_FROM_HOST | POLYDEV_COPY_TO_HOST);
    std::memcpy(AsPointer(destination), AsPointer(source), size);
  });
}

const polydev_fill_table kFillTable = {
    .size = sizeof kFillTable, .pattern_sizes = 1 | 2 | 4 | 8 | 16, .fill = Fill};

}  // namespace polydev::backend::cpu
