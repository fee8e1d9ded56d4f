// The allocator's counts, and its records of allocations. Every method needs the arena's lock.
#ifndef POLYDEV_CORE_ALLOCATOR_LEDGER_H_
#define POLYDEV_CORE_ALLOCATOR_LEDGER_H_

#include <polydev/allocator.h>
#include <cstdint>
#include <vector>
#include "core/allocator/block.h"
#include "core/base/wait.h"

namespace polydev::core {

class Ledger {
 public:
  void Allocated(Block& block) {
    block.id = ++allocations;
    allocated += block.size;
    if (allocated > peak_allocated) peak_allocated = allocated;
    if (recording_) [[unlikely]]
      Record(block, POLYDEV_MEMORY_ALLOCATE);
  }

  // The user has released the block's buffer. Other streams may still hold the block.
  void Released(const Block& block) noexcept {
    allocated -= block.size;
    if (recording_) [[unlikely]]
      Record(block, POLYDEV_MEMORY_FREE);
  }

  void SetReserved(uint64_t bytes) {
    reserved = bytes;
    if (reserved > peak_reserved) peak_reserved = reserved;
  }

  // `room` is empty, and has the capacity of the new recording. Returns the old one's storage.
  using Records = std::vector<polydev_memory_record>;
  Records StartRecording(Records room, size_t most);
  bool ResumeRecording() { return recording_ = most_records_ != 0; }
  bool recording() const { return recording_; }
  void StopRecording() { recording_ = false; }
  // Oldest first.
  Records records() const;

  // As in polydev_memory_stats.
  uint64_t allocations = 0;
  uint64_t allocated = 0;
  uint64_t peak_allocated = 0;
  uint64_t reserved = 0;
  uint64_t peak_reserved = 0;
  uint64_t deferred = 0;
  uint64_t pooled = 0;
  uint64_t kept = 0;
  uint64_t page_operations = 0;
  uint64_t segment_operations = 0;

 private:
  void Record(const Block& block, uint32_t kind) noexcept;

  bool recording_ = false;
  Records records_;  // A ring, once it holds `most_records_`.
  size_t most_records_ = 0;
  size_t oldest_ = 0;
  Clock::time_point started_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_LEDGER_H_
