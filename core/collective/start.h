// Starting operations, in each group's order and on the right streams.
#ifndef POLYDEV_CORE_COLLECTIVE_START_H_
#define POLYDEV_CORE_COLLECTIVE_START_H_

#include <span>
#include <vector>
#include "core/collective/group.h"
#include "core/stream/event.h"

namespace polydev::core {

// What one call gives one group.
struct GroupCall {
  Group* group;
  Stream* stream;
  std::vector<Collective> operations;
};

// If nothing is queued before it, runs a blocking operation on the calling thread, which costs less
// than handing it over. Returns whether it has.
bool TryRunAtOnce(Group& group, Stream& stream, const Collective& operation);

// See polydev_collectives_run. Returns the end of each call.
std::vector<Recorded> Start(std::span<GroupCall> calls, uint32_t flags);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_START_H_
