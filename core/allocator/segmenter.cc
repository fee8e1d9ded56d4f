#include "core/allocator/segmenter.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <optional>
#include "core/allocator/placement.h"

namespace polydev::core {
namespace {

constexpr uint64_t kSegmentStep = uint64_t{2} << 20;

bool IsEmpty(const Region& region) {
  for (const Block* block = region.first; block != nullptr; block = block->above) {
    if (block->state != Block::State::kFree || !block->cache->Reached(block->epoch)) return false;
  }
  return true;
}

// Largest first. They stay as they are only while the arena's lock is held.
std::vector<Region*> EmptySegments(Heap& heap) {
  std::vector<Region*> empty;
  for (Region& region : heap.regions()) {
    if (!region.paged && IsEmpty(region)) empty.push_back(&region);
  }
  std::ranges::stable_sort(empty, std::greater(), &Region::size);
  return empty;
}

Block* ClaimWhole(Heap& heap, const Region& region) {
  return &heap.Claim(*region.first, {region.address, region.address + region.size}, heap.settled());
}

}  // namespace

Block& Segmenter::Supply(Cache& cache, uint64_t size, bool exactly) {
  Heap& heap = cache.heap();
  const bool small = heap.IsSmall(size);
  if (!exactly) {
    size = std::min(RoundUp(size, kSegmentStep), arena_.largest_block);
    ReturnBeforePeak(size);
  }
  {
    const std::lock_guard guard(arena_.lock);
    arena_.RequireRoom(size);
  }
  const uint64_t address = DriverAllocate(size);
  try {
    const std::lock_guard guard(arena_.lock);
    Block& block = heap.AddRegion({.address = address, .size = size, .small = small}, cache);
    heap.segment_bytes += size;
    arena_.ledger.SetReserved(arena_.ledger.reserved + size);
    ++arena_.ledger.segment_operations;
    high_water_ = std::max(high_water_, arena_.ledger.reserved);
    return block;
  } catch (const std::bad_alloc&) {
    DriverFree(address, size);
    throw;
  }
}

void Segmenter::ReturnBeforePeak(uint64_t size) {
  if (!arena_.may_free) return;
  std::vector<Block*> doomed;
  {
    const std::lock_guard guard(arena_.lock);
    uint64_t needed = arena_.ledger.reserved + size;
    if (needed <= high_water_) return;
    const uint64_t now = arena_.ledger.allocations;
    const std::vector<Region*> empty = EmptySegments(arena_.main);
    doomed.reserve(empty.size());
    for (const Region* region : empty) {
      const uint64_t paid_until = std::max(paid_until_, now) + kAllocationsPerReturn;
      if (needed <= high_water_ || paid_until > now + kBudget * kAllocationsPerReturn) break;
      paid_until_ = paid_until;
      needed -= region->size;
      doomed.push_back(ClaimWhole(arena_.main, *region));
    }
  }
  Return(doomed);
}

void Segmenter::Release(Heap& heap) {
  std::vector<Block*> doomed;
  {
    const std::lock_guard guard(arena_.lock);
    const std::vector<Region*> empty = EmptySegments(heap);
    doomed.reserve(empty.size());
    for (const Region* region : empty) doomed.push_back(ClaimWhole(heap, *region));
  }
  Return(doomed);
}

void Segmenter::Return(std::span<Block* const> segments) {
  std::optional<Error> first_failure;
  for (Block* whole : segments) {
    bool returned = true;
    try {
      DriverFree(whole->address, whole->region->size);
    } catch (...) {
      returned = false;
      if (const Error failure = CurrentError(); !first_failure) first_failure = failure;
    }
    const std::lock_guard guard(arena_.lock);
    Heap& heap = whole->cache->heap();
    if (!returned) {
      heap.Give(*whole);
      continue;
    }
    heap.segment_bytes -= whole->size;
    arena_.ledger.reserved -= whole->size;
    ++arena_.ledger.segment_operations;
    heap.RemoveRegion(*whole);
  }
  if (first_failure) throw Error(*first_failure);
}

uint64_t Segmenter::DriverAllocate(uint64_t size) const {
  Device& device = arena_.device;
  if (!arena_.pinned) {
    polydev_address address = 0;
    device.Check(device.hooks().mem_alloc(device.handle(), size, &address), "mem_alloc");
    if (address == 0) device.Fail(POLYDEV_FAILED, "the hook mem_alloc gave the address 0");
    return address;
  }
  void* memory = nullptr;
  if (const polydev_pinned_table& table = device.tables().pinned; Has(table)) {
    device.Check(table.allocate(device.handle(), size, &memory), "allocate");
  } else {
    memory = std::aligned_alloc(kLeastBlock, size);
  }
  if (memory == nullptr) Fail(POLYDEV_OUT_OF_MEMORY, "the host has no more");
  return reinterpret_cast<uint64_t>(memory);
}

void Segmenter::DriverFree(uint64_t address, uint64_t size) const {
  Device& device = arena_.device;
  if (!arena_.pinned) {
    device.Check(device.hooks().mem_free(device.handle(), address, size), "mem_free");
  } else if (const polydev_pinned_table& table = device.tables().pinned; Has(table)) {
    device.Check(table.deallocate(device.handle(), reinterpret_cast<void*>(address), size),
                 "deallocate");
  } else {
    std::free(reinterpret_cast<void*>(address));
  }
}

}  // namespace polydev::core
