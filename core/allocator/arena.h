// The state that the parts of one allocator share: its heaps, its counts, its limits and its locks.
//
// Lock order: `driver_lock`, then `lock`. A cached allocation or free takes only `lock`, so it goes
// on while another thread is inside the driver.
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

enum class MemoryKind : uint8_t {
  kDevice,
  kPinned,  // Host memory that the device locks.
};

struct Arena {
  Arena(Device& owner, MemoryKind kind);

  // The main heap, the uncached one, and then the pools'.
  template <class Visit>
  void ForEachHeap(const Visit& visit) {
    visit(main);
    visit(uncached);
    for (auto& [id, pool] : pools) visit(pool);
  }

  // Throws out of memory unless `bytes` more may be reserved. Needs `lock`.
  void RequireRoom(uint64_t bytes) const;

  // Call it before each hook that frees or unmaps, after claiming the memory. At exit the core no
  // longer ends captures or destroys graphs, so the driver may still use what their owners release.
  static void RequireNoExit() {
    if (Exiting()) FailExiting();
  }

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
  std::map<uint64_t, Heap> pools;           // By id.
  std::multimap<uint64_t, Heap> abandoned;  // Pools whose blocks are due back in the main heap.

  // Held by whoever asks the driver for memory or moves pages. The holder must poll no queue, since
  // that may release buffers.
  Lock driver_lock;
  bool may_free = false;  // Whether the holder of `driver_lock` may free and unmap.
};

// Holds an arena's driver lock and, unless the device's frees are paused, the right to free.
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
