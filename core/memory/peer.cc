#include "core/memory/peer.h"

#include <array>

#include "core/base/settings.h"

namespace polydev::core {
namespace {

struct Peers {
  explicit Peers(Device& /*device*/) {}
  std::array<Lazy<bool>, kMostDevicesPerBackend> reachable;  // By the peer's index.
};
constinit PerDevice<Peers> peers;

}  // namespace

bool CanReachPeer(Device& device, Device& peer) {
  const polydev_peer_table& table = device.tables().peer;
  if (!Has(table) || &peer.backend() != &device.backend() || !GetSettings().peer_copies)
    return false;
  return peers.Get(device).reachable[peer.index()].Get([&] {
    uint32_t possible = 0;
    device.Check(table.can_access(device.Open(), peer.Open(), &possible), "can_access");
    if (possible != 0)
      device.Check(table.enable_access(device.handle(), peer.handle()), "enable_access");
    return possible != 0;
  });
}

void CopyWithPeer(Device& device, polydev_plugin_stream* stream, const Range& destination,
                  const Range& source) {
  const bool from_peer = destination.device == &device;
  Device& peer = from_peer ? *source.device : *destination.device;
  peer.RequireUsable();
  device.Check(device.tables().peer.copy(device.handle(), stream, peer.handle(),
                                         destination.address, source.address, source.size,
                                         from_peer ? POLYDEV_COPY_FROM_PEER : 0),
               "copy (peer)");
}

}  // namespace polydev::core
