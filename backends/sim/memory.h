// A simulated device's memory. A device address is that of a hidden host mapping, with the device's
// tag in bits that no host mapping has, so the host faults if it dereferences one.
#ifndef POLYDEV_BACKENDS_SIM_MEMORY_H_
#define POLYDEV_BACKENDS_SIM_MEMORY_H_

#include <polydev/types.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace polydev::backend::sim {

class Memory {
 public:
  // Host memory, and a claim on its allocation that shows if that is freed under queued work.
  using Claim = std::shared_ptr<std::byte>;

  Memory(uint32_t ordinal, uint64_t capacity);

  static bool IsDeviceAddress(uint64_t address);

  polydev_address Allocate(uint64_t size);

  // Returns what was wrong with the call, or null if the memory was freed.
  const char* Free(polydev_address address, uint64_t size);

  // Throws unless the range lies in one allocation.
  Claim Translate(polydev_address address, uint64_t size);

  uint64_t free_bytes();
  int64_t allocation_count();

 private:
  struct Allocation {
    uint64_t size;
    Claim memory;
  };

  const uint64_t tag_;
  const uint64_t capacity_;
  std::mutex mutex_;
  uint64_t used_ = 0;
  std::map<polydev_address, Allocation> allocations_;
};

}  // namespace polydev::backend::sim

#endif  // POLYDEV_BACKENDS_SIM_MEMORY_H_
