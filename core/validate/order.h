// The validator's race check.
#ifndef POLYDEV_CORE_VALIDATE_ORDER_H_
#define POLYDEV_CORE_VALIDATE_ORDER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "core/validate/use_tree.h"

namespace polydev::core {

// The bytes [begin, end) of one address space. `space` is a Device, or null for the host's memory.
struct Extent {
  const void* space;
  uint64_t begin;
  uint64_t end;
};

// Memory that an operation is about to read or write.
struct Touch {
  Extent extent;
  bool writes;
  bool owned;  // The memory is Polydev's, so the validator is told when it is freed.
};

// The reads and writes of queued operations that a new operation could still race with.
//
// Two operations race if they use the same bytes, at least one of them writes, and neither is
// ordered before the other. Order comes from a stream's own sequence, from waits for events, and
// from the host: work that the host has seen end comes before all that is submitted afterwards.
// All host threads count as one, since the validator cannot see how they order each other.
//
// Only the order of calls counts, never the timing of the work, so a race is found even when it
// did no harm. The one exception is described at Viewpoint::IsOver.
//
// Not thread-safe. The Validator calls it under its lock.
class AccessHistory {
 public:
  struct Conflict {
    MemoryUse earlier;  // Narrowed to the bytes that both operations use.
    bool earlier_writes;
  };

  // Returns an earlier use that `touch`, made from `view`, would race with.
  std::optional<Conflict> FindConflict(const Touch& touch, const Viewpoint& view);

  void Add(const Touch& touch, std::shared_ptr<const QueuedOperation> operation,
           const Viewpoint& view);

  // For memory that is allocated or freed: its past uses belong to another allocation.
  void Forget(const Extent& extent);

 private:
  static constexpr size_t kFewestToPrune = 1024;

  struct Space {
    UseTree writes;  // The last write of each byte.
    UseTree reads;
    size_t prune_at = kFewestToPrune;  // The number of uses at which to drop those that are over.
  };

  std::map<const void*, Space> spaces_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_ORDER_H_
