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

// Addresses that the driver gave in one piece: a segment, or a range for pages. Its blocks cover it
// without a gap.
struct Region {
  uint64_t address;
  uint64_t size;
  bool paged;
  bool small;  // A segment for small blocks only.
  Block* first;
  std::list<Region>::iterator self;
};

// Finding, splitting and merging touch only the first cache line of a neighbour.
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
  Block* below;  // Its neighbours in the region.
  Block* above;
  FreeIndex* index;  // Null unless it is free or a hole.
  Block* previous;   // Its neighbours in that index's bin.
  Block* next;
  uint64_t epoch;  // The work that used it has ended once its cache's queue has reached this.

  Region* region;
  Cache* cache;
  uint64_t id;  // Counts the device's allocations. These three are a live block's.
  uint64_t requested;
  uint32_t stream;
  State state;
  // Room for the object as which a live block is handed out, which saves a host allocation.
  alignas(8) std::byte handle[152];
};

// Hands out Blocks, with undefined members.
class BlockStore {
 public:
  // After this, New does not throw once.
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

  // Returns its memory to the host. No block may be in use.
  void Clear() noexcept;

 private:
  void Grow();

  Block* unused_ = nullptr;
  std::vector<std::unique_ptr<void, decltype(&std::free)>> chunks_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_BLOCK_H_
