#include "core/memory/peer.h"

#include <array>

#include "core/allocator/allocator.h"
#include "core/base/settings.h"

namespace polydev::core {
namespace {

struct Peers {
  explicit Peers(Device& /*device*/) {}
  // Two steps, since `enable_access` must not be repeated if opening the pages fails.
  struct Link {
    Lazy<bool> enabled;
    Lazy<bool> reachable;
  };
  std::array<Link, kMostDevicesPerBackend> links;  // By the peer's index.
};
constinit PerDevice<Peers> peers;

}  // namespace

bool CanReachPeer(Device& device, Device& peer) {
  const polydev_peer_table& table = device.tables().peer;
  if (!Has(table) || &peer.backend() != &device.backend() || !GetSettings().peer_copies)
    return false;
  Peers::Link& link = peers.Get(device).links[peer.index()];
  return link.reachable.Get([&] {
    const bool enabled = link.enabled.Get([&] {
      uint32_t possible = 0;
      device.Check(table.can_access(device.Open(), peer.Open(), &possible), "can_access");
      if (possible != 0)
        device.Check(table.enable_access(device.handle(), peer.handle()), "enable_access");
      return possible != 0;
    });
    if (enabled) Allocator::Of(peer).Share(device);
    return enabled;
  });
}

void CopyWithPeer(Device& device, polydev_plugin_stream* stream, const MemoryRange& destination,
                  const MemoryRange& source) {
  const bool from_peer = destination.device == &device;
  Device& peer = from_peer ? *source.device : *destination.device;
  peer.RequireUsable();
  device.Check(device.tables().peer.copy(device.handle(), stream, peer.handle(),
                                         destination.address, source.address, source.size,
                                         from_peer ? POLYDEV_COPY_FROM_PEER : 0),
               "copy (peer)");
}

}  // namespace polydev::core
