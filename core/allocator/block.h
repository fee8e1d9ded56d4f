// The unit of the allocator's bookkeeping, which lives in host memory.
#ifndef POLYDEV_CORE_ALLOCATOR_BLOCK_H_
#define POLYDEV_CORE_ALLOCATOR_BLOCK_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <list>
#include <memory>
#include <vector>

namespace polydev::core {

struct Block;
class Cache;
class FreeIndex;

// A span of device addresses.
struct Interval {
  uint64_t begin;
  uint64_t end;

  uint64_t size() const { return end - begin; }
};

// Addresses that the driver gave in one piece: a segment, or a range for pages. A region's blocks
// cover it without a gap, in a list that is ordered by address.
struct Region {
  uint64_t address;
  uint64_t size;
  bool paged;
  bool small;  // A segment for small blocks only.
  Block* first;
  std::list<Region>::iterator self;
};

// A piece of a region, which is a buffer's memory, or free, or a hole. The fields are ordered so
// that finding, splitting and merging touch only the first cache line of a neighbour.
struct alignas(64) Block {
  enum class State : uint8_t {
    kFree,
    kHole,  // Addresses without pages.
    kLive,
    kHeld,     // Released, but kept by a stream that uses it.
    kClaimed,  // Set aside while the driver is called without the lock.
  };

  uint64_t end() const { return address + size; }

  uint64_t address;
  uint64_t size;
  Block* below;  // With `above`, the neighbours in the region.
  Block* above;
  FreeIndex* index;  // Null unless the block is free or a hole.
  Block* previous;   // With `next`, the neighbours in that index's bin.
  Block* next;
  uint64_t epoch;  // The block's earlier work has ended once its cache's queue reaches this.

  Region* region;
  Cache* cache;  // Where the block is free, or will be. The cache's heap owns the block.
  uint64_t id;   // Counts the device's allocations. It and the next two describe a live block.
  uint64_t requested;
  uint32_t stream;
  State state;
  // Room for the object as which a live block is handed out, which saves a host allocation.
  alignas(8) std::byte handle[152];
};

// Hands out Blocks, with undefined members.
class BlockStore {
 public:
  // Makes sure that the next call of New does not throw.
  void Prepare() {
    if (unused_ == nullptr) [[unlikely]]
      Grow();
  }
  Block& New() {
    Prepare();
    Block& block = *unused_;
    unused_ = block.next;
    return block;
  }
  void Delete(Block& block) noexcept {
    block.next = unused_;
    unused_ = &block;
  }

  // Returns the store's memory to the host. No block may be in use.
  void Clear() noexcept;

 private:
  void Grow();

  Block* unused_ = nullptr;
  std::vector<std::unique_ptr<void, decltype(&std::free)>> chunks_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_BLOCK_H_
