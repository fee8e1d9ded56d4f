// Direct copies between two devices.
#ifndef POLYDEV_CORE_MEMORY_PEER_H_
#define POLYDEV_CORE_MEMORY_PEER_H_

#include "core/device/device.h"
#include "core/stream/queue/operation.h"

namespace polydev::core {

// Whether `device` can copy to and from `peer` itself. The first call for a pair grants the access.
bool CanReachPeer(Device& device, Device& peer);

// One of the ranges is on `device`, and the other on a peer that it can reach.
void CopyWithPeer(Device& device, polydev_plugin_stream* stream, const MemoryRange& destination,
                  const MemoryRange& source);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_MEMORY_PEER_H_
