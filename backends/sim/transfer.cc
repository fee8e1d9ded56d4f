#include <array>
#include <cstring>
#include <utility>

#include "backends/common/host_memory.h"
#include "backends/sim/hooks.h"

namespace polydev::backend::sim {
namespace {

Memory::Claim HostSide(uint64_t address) {
  if (Memory::IsDeviceAddress(address)) {
    throw Failure(POLYDEV_INVALID_ARGUMENT, "a device address was given as a host pointer");
  }
  return {Memory::Claim(), AsPointer(address)};
}

Work CopyWork(Memory::Claim to, Memory::Claim from, uint64_t size) {
  return [to = std::move(to), from = std::move(from), size] {
    std::memcpy(to.get(), from.get(), size);
  };
}

polydev_status Fill(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                    polydev_address address, uint64_t size, const void* pattern,
                    uint32_t pattern_size, uint32_t flags) {
  return RunWorkHook(handle, stream, Hook::fill, [&](Device& device) {
    CheckFlags(flags);
    std::array<std::byte, 4> bytes{};
    if (pattern_size == 0 || pattern_size > bytes.size() || (address | size) % pattern_size != 0) {
      device.Violation("fill was given a pattern that it does not take, or a misaligned range");
    }
    std::memcpy(bytes.data(), pattern, pattern_size);
    return [=, to = device.memory().Translate(address, size)] {
      FillWithPattern(to.get(), size, bytes.data(), pattern_size);
    };
  });
}

polydev_status CanAccess(polydev_plugin_device* handle, polydev_plugin_device* /*peer*/,
                         uint32_t* possible) {
  return RunHook(handle, Hook::can_access, [&](Device&) { *possible = 1; });
}

polydev_status EnableAccess(polydev_plugin_device* handle, polydev_plugin_device* peer) {
  return RunHook(handle, Hook::enable_access,
                 [&](Device& device) { device.GrantAccessTo(Device::Of(peer)); });
}

polydev_status CopyWithPeer(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                            polydev_plugin_device* peer_handle, polydev_address destination,
                            polydev_address source, uint64_t size, uint32_t flags) {
  return RunWorkHook(handle, stream, Hook::peer_copy, [&](Device& device) {
    CheckFlags(flags, POLYDEV_COPY_FROM_PEER);
    Device& peer = Device::Of(peer_handle);
    if (!device.HasAccessTo(peer)) device.Violation("a peer copy came before enable_access");
    return CopyWork(
        (flags != 0 ? device : peer).memory().Translate(destination, size, device.ordinal()),
        (flags != 0 ? peer : device).memory().Translate(source, size, device.ordinal()), size);
  });
}

}  // namespace

polydev_status Copy(polydev_plugin_device* handle, polydev_plugin_stream* stream,
                    uint64_t destination, uint64_t source, uint64_t size, uint32_t flags) {
  return RunWorkHook(handle, stream, Hook::copy, [&](Device& device) {
    CheckFlags(flags, POLYDEV_COPY_FROM_HOST | POLYDEV_COPY_TO_HOST);
    Memory& memory = device.memory();
    return CopyWork(
        flags == POLYDEV_COPY_TO_HOST ? HostSide(destination) : memory.Translate(destination, size),
        flags == POLYDEV_COPY_FROM_HOST ? HostSide(source) : memory.Translate(source, size), size);
  });
}

// As on common GPUs, the wider patterns are left to the core.
const polydev_fill_table kFillTable = {
    .size = sizeof kFillTable, .pattern_sizes = 1 | 2 | 4, .fill = Fill};
const polydev_peer_table kPeerTable = {
    .size = sizeof kPeerTable,
    .can_access = CanAccess,
    .enable_access = EnableAccess,
    .copy = CopyWithPeer,
};

}  // namespace polydev::backend::sim
