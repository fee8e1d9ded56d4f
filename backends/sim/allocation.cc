#include "backends/common/host_memory.h"
#include "backends/sim/hooks.h"

namespace polydev::backend::sim {
namespace {

polydev_status QueryMemory(polydev_plugin_device* handle, uint64_t* free_bytes,
                           uint64_t* total_bytes) {
  return RunHook(handle, Hook::memory_info, [&](Device& device) {
    *free_bytes = device.memory().counts().free_bytes;
    *total_bytes = device.config().memory;
  });
}

// Pinned memory is counted but not locked, so that tests need no raised RLIMIT_MEMLOCK.

polydev_status AllocatePinned(polydev_plugin_device* handle, uint64_t size, void** memory) {
  return RunHook(handle, Hook::pinned_allocate, [&](Device& device) {
    *memory = MapPages(size);
    device.census().pinned_bytes += static_cast<int64_t>(size);
  });
}

polydev_status FreePinned(polydev_plugin_device* handle, void* memory, uint64_t size) {
  return RunHook(handle, Hook::pinned_deallocate, [&](Device& device) {
    UnmapPages(memory, size);
    device.census().pinned_bytes -= static_cast<int64_t>(size);
  });
}

polydev_status Pin(polydev_plugin_device* handle, void* /*memory*/, uint64_t size) {
  return RunHook(handle, Hook::pin, [&](Device& device) {
    device.census().pinned_bytes += static_cast<int64_t>(size);
  });
}

polydev_status Unpin(polydev_plugin_device* handle, void* /*memory*/, uint64_t size) {
  return RunHook(handle, Hook::unpin, [&](Device& device) {
    device.census().pinned_bytes -= static_cast<int64_t>(size);
  });
}

}  // namespace

polydev_status Allocate(polydev_plugin_device* handle, uint64_t size, polydev_address* address) {
  return RunHook(handle, Hook::mem_alloc, [&](Device& device) {
    device.RequireNotLost();
    *address = device.memory().Allocate(size);
  });
}

polydev_status Free(polydev_plugin_device* handle, polydev_address address, uint64_t size) {
  return RunHook(handle, Hook::mem_free,
                 [&](Device& device) { device.memory().Free(address, size); });
}

const polydev_memory_info_table kMemoryInfoTable = {.size = sizeof kMemoryInfoTable,
                                                    .query = QueryMemory};
const polydev_pinned_table kPinnedTable = {
    .size = sizeof kPinnedTable,
    .allocate = AllocatePinned,
    .deallocate = FreePinned,
    .pin = Pin,
    .unpin = Unpin,
};

}  // namespace polydev::backend::sim
