#include "backends/sim/memory.h"

#include <array>
#include <charconv>

#include "backends/common/hook.h"
#include "backends/common/host_memory.h"

namespace polydev::backend::sim {
namespace {

constexpr int kTagShift = 48;
constexpr uint64_t kFirstTag = 0x40;

uint64_t Footprint(uint64_t size) {
  return (size + kHostAlignment - 1) / kHostAlignment * kHostAlignment;
}

std::string Hex(uint64_t number) {
  std::array<char, 16> digits{};
  return "0x" +
         std::string(digits.begin(), std::to_chars(digits.begin(), digits.end(), number, 16).ptr);
}

}  // namespace

Memory::Memory(uint32_t ordinal, uint64_t capacity)
    : tag_((kFirstTag + ordinal) << kTagShift), capacity_(capacity) {}

bool Memory::IsDeviceAddress(uint64_t address) { return ((address >> kTagShift) & kFirstTag) != 0; }

polydev_address Memory::Allocate(uint64_t size) {
  const std::lock_guard guard(mutex_);
  if (size > capacity_ || Footprint(size) > capacity_ - used_) {
    throw Failure(POLYDEV_OUT_OF_MEMORY,
                  std::to_string(capacity_ - used_) + " bytes are free (POLYDEV_SIM_MEMORY)");
  }
  const Claim memory(MapPages(size), [size](std::byte* pages) { UnmapPages(pages, size); });
  const polydev_address address = tag_ | AsAddress(memory.get());
  allocations_.emplace(address, Allocation{size, memory});
  used_ += Footprint(size);
  return address;
}

const char* Memory::Free(polydev_address address, uint64_t size) {
  const std::lock_guard guard(mutex_);
  const auto found = allocations_.find(address);
  if (found == allocations_.end() || found->second.size != size)
    return "mem_free was given no allocation's address and size";
  if (found->second.memory.use_count() > 1) return "memory was freed while queued work uses it";
  allocations_.erase(found);
  used_ -= Footprint(size);
  return nullptr;
}

Memory::Claim Memory::Translate(polydev_address address, uint64_t size) {
  const std::lock_guard guard(mutex_);
  if (auto above = allocations_.upper_bound(address); above != allocations_.begin()) {
    const auto& [start, allocation] = *--above;
    const uint64_t offset = address - start;
    if (offset <= allocation.size && size <= allocation.size - offset) {
      return {allocation.memory, allocation.memory.get() + offset};
    }
  }
  throw Failure(POLYDEV_INVALID_ARGUMENT, "the " + std::to_string(size) + " bytes at " +
                                              Hex(address) +
                                              " lie in no allocation of this device");
}

uint64_t Memory::free_bytes() {
  const std::lock_guard guard(mutex_);
  return capacity_ - used_;
}

int64_t Memory::allocation_count() {
  const std::lock_guard guard(mutex_);
  return static_cast<int64_t>(allocations_.size());
}

}  // namespace polydev::backend::sim
