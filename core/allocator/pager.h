// Serves blocks from pages: it moves free ones to where they are missing, and creates the rest.
#ifndef POLYDEV_CORE_ALLOCATOR_PAGER_H_
#define POLYDEV_CORE_ALLOCATOR_PAGER_H_

#include <cstdint>
#include <vector>
#include "core/allocator/arena.h"
#include "core/allocator/page_range.h"
#include "core/allocator/placement.h"

namespace polydev::core {

// Every call needs the arena's driver lock, and takes the other itself.
class Pager {
 public:
  explicit Pager(Arena& arena);

  // Whether POLYDEV_ALLOCATOR and the plugin let it work.
  bool enabled() const { return enabled_; }

  // Gives a heap that has no memory yet its range, if the driver grants one.
  void Prepare(Heap& heap);

  // 1 until a heap has had a range.
  uint64_t page_size() const { return page_size_; }

  // Returns a claimed block of `cache`, or null if the heap has no addresses for it.
  Block* Supply(Cache& cache, uint64_t size);

  // Gathers the main heap's finished pages in one place. Returns the bytes that were moved.
  uint64_t Compact();

  // Returns a heap's finished pages to the driver, and then its range if that is empty.
  void Release(Heap& heap);
  // Gives up its range, if that has no pages.
  void Unreserve(Heap& heap);

  // Opens all present and future pages to a peer.
  void Share(Device& peer);

 private:
  const polydev_virtual_memory_table& table() const {
    return arena_.device.tables().virtual_memory;
  }

  void ReadPageSize();

  // Makes all of a claimed block ready. If it throws, the block is free again.
  void Fill(Block& target);
  void CreateSpares(size_t count);
  void Unmap(PageRange& range, Interval pages);
  void ReleaseSpares();

  // These need the arena's lock.
  // Frees the parts of a claimed block that are ready, and makes holes of the others.
  void Restore(Block& claimed) const;
  void Account();

  Arena& arena_;
  const bool enabled_;
  uint64_t page_size_ = 1;
  std::vector<polydev_plugin_page*> spares_;  // Not mapped. Only a failure leaves any behind.
  std::vector<Device*> peers_;
  uint64_t operations_ = 0;
  uint64_t accounted_bytes_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_PAGER_H_
