// What the parts of one allocator share.
#ifndef POLYDEV_CORE_ALLOCATOR_ARENA_H_
#define POLYDEV_CORE_ALLOCATOR_ARENA_H_

#include <cstdint>
#include <map>
#include <mutex>
#include "core/allocator/block.h"
#include "core/allocator/heap.h"
#include "core/allocator/ledger.h"
#include "core/base/lock.h"
#include "core/device/device.h"
#include "core/device/frees.h"

namespace polydev::core {

struct Arena {
  // `is_pinned` makes it the arena of the host memory that the device locks.
  Arena(Device& owner, bool is_pinned);

  // The main heap, the uncached one, and then the pools'.
  template <class Visit>
  void ForEachHeap(const Visit& visit) {
    visit(main);
    visit(uncached);
    for (auto& [id, pool] : pools) visit(pool);
  }

  // Throws out of memory unless `bytes` more may be reserved. It needs `lock`.
  void RequireRoom(uint64_t bytes) const;

  Device& device;
  const bool pinned;
  const uint64_t alignment;  // Every block's size is a multiple.
  const uint64_t largest_block;
  const uint64_t limit;     // POLYDEV_ALLOCATOR's, or 0.
  const uint64_t capacity;  // The most that could ever be reserved.

  // Guards the members below, and is held only briefly: never while a driver or a queue is called.
  Lock lock;
  Ledger ledger;
  BlockStore store;
  Heap main{store};
  Heap uncached{store};
  std::map<uint64_t, Heap> pools;  // Entries are removed only under `driver_lock` too.

  // Taken before `lock` by whoever asks the driver for memory or moves pages. Its holder polls no
  // queue, which may release buffers.
  Lock driver_lock;
  bool may_free = false;  // Whether its holder may free and unmap.
};

// Holds an arena's driver lock.
class DriverTurn {
 public:
  explicit DriverTurn(Arena& arena) : guard_(arena.driver_lock), permit_(arena.device) {
    arena.may_free = permit_.granted();
  }

 private:
  const std::lock_guard<Lock> guard_;
  const FreePermit permit_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_ARENA_H_
