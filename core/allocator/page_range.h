// One reservation of a device's addresses, and the pages that are mapped in it.
#ifndef POLYDEV_CORE_ALLOCATOR_PAGE_RANGE_H_
#define POLYDEV_CORE_ALLOCATOR_PAGE_RANGE_H_

#include <polydev/tables/virtual_memory.h>
#include <cstdint>
#include <span>
#include <vector>
#include "core/allocator/block.h"
#include "core/device/device.h"

namespace polydev::core {

// Calls the virtual memory hooks for the range, and keeps every page's state right whichever hook
// fails. Every method needs the arena's driver lock.
class PageRange {
 public:
  // Reserves the addresses.
  PageRange(Device& device, uint64_t size, uint64_t page_size);

  void Unreserve();

  Interval addresses() const { return {address_, address_ + size_}; }
  uint64_t mapped_bytes() const { return mapped_ * page_size_; }

  // Whether work can use the page at this address. After a failure, a page may be mapped and
  // not ready.
  bool IsReady(uint64_t address) const { return SlotAt(address).state == State::kReady; }
  bool IsMapped(uint64_t address) const { return SlotAt(address).state != State::kAbsent; }
  std::vector<uint64_t> MappedButNotReady() const;

  // The pages in `part` that are ready, or those that are not, with neighbours joined.
  std::vector<Interval> Runs(Interval part, bool ready) const;

  void Map(uint64_t address, polydev_plugin_page* page);
  polydev_plugin_page* Unmap(uint64_t address);

  // Both take mapped pages. MakeReady opens them to the device and its `peers`.
  void MakeReady(Interval pages, std::span<Device* const> peers);
  void SetAccess(Interval pages, Device& accessor);

 private:
  enum class State : uint8_t { kAbsent, kMapped, kReady };
  struct Slot {
    polydev_plugin_page* page = nullptr;
    State state = State::kAbsent;
  };

  const polydev_virtual_memory_table& table() const { return device_.tables().virtual_memory; }
  size_t IndexOf(uint64_t address) const { return (address - address_) / page_size_; }
  Slot SlotAt(uint64_t address) const {
    return IndexOf(address) < slots_.size() ? slots_[IndexOf(address)] : Slot();
  }

  Device& device_;
  const uint64_t size_;
  const uint64_t page_size_;
  polydev_address address_ = 0;
  std::vector<Slot> slots_;  // Up to the highest page that was ever mapped.
  uint64_t mapped_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_PAGE_RANGE_H_
