// The virtual memory table. Unlike the host's, these pages really lose their contents when
// unmapped.
#include <string>
#include "backends/common/host_memory.h"
#include "backends/sim/hooks.h"

namespace polydev::backend::sim {
namespace {

polydev_status PageSize(polydev_plugin_device* handle, uint64_t* size) {
  return RunHook(handle, Hook::page_size, [&](Device&) { *size = kHostPage; });
}

polydev_status Reserve(polydev_plugin_device* handle, uint64_t size, polydev_address* address) {
  return RunHook(handle, Hook::reserve, [&](Device& device) {
    if (const uint64_t most = device.config().largest_reservation; size > most) {
      throw Failure(POLYDEV_OUT_OF_MEMORY, "a reservation may have " + std::to_string(most) +
                                               " bytes (POLYDEV_SIM_ADDRESSES)");
    }
    *address = device.memory().Reserve(size);
  });
}

polydev_status Unreserve(polydev_plugin_device* handle, polydev_address address, uint64_t size) {
  return RunHook(handle, Hook::unreserve,
                 [&](Device& device) { device.memory().Unreserve(address, size); });
}

polydev_status Create(polydev_plugin_device* handle, polydev_plugin_page** page) {
  return RunHook(handle, Hook::page_create, [&](Device& device) {
    device.RequireNotLost();
    *page = device.memory().CreatePage();
  });
}

polydev_status Release(polydev_plugin_device* handle, polydev_plugin_page* page) {
  return RunHook(handle, Hook::page_release,
                 [&](Device& device) { device.memory().ReleasePage(page); });
}

polydev_status Map(polydev_plugin_device* handle, polydev_address address,
                   polydev_plugin_page* page) {
  return RunHook(handle, Hook::map, [&](Device& device) { device.memory().Map(address, page); });
}

polydev_status SetAccess(polydev_plugin_device* handle, polydev_address address, uint64_t size,
                         polydev_plugin_device* accessor_handle) {
  return RunHook(handle, Hook::set_access, [&](Device& device) {
    const Device& accessor = Device::Of(accessor_handle);
    if (&accessor != &device && !accessor.HasAccessTo(device))
      throw BrokenRule("set_access for a peer came before enable_access");
    device.memory().SetAccess(address, size, accessor.ordinal());
  });
}

polydev_status Unmap(polydev_plugin_device* handle, polydev_address address,
                     polydev_plugin_page* page) {
  return RunHook(handle, Hook::unmap,
                 [&](Device& device) { device.memory().Unmap(address, page); });
}

}  // namespace

const polydev_virtual_memory_table kVirtualMemoryTable = {
    .size = sizeof kVirtualMemoryTable,
    .page_size = PageSize,
    .reserve = Reserve,
    .unreserve = Unreserve,
    .page_create = Create,
    .page_release = Release,
    .map = Map,
    .set_access = SetAccess,
    .unmap = Unmap,
};

}  // namespace polydev::backend::sim
