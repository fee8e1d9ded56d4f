#include "core/allocator/block.h"

#include <sys/mman.h>
#include <algorithm>
#include <new>

namespace polydev::core {

void BlockStore::Grow() {
  // Chunks double up to a huge page: with a million blocks, misses of the TLB would cost more than
  // all else that an allocation does.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t bytes = kHugePage >> (7 - std::min<size_t>(chunks_.size(), 7));
  chunks_.reserve(chunks_.size() + 1);
  void* memory = std::aligned_alloc(bytes == kHugePage ? kHugePage : alignof(Block), bytes);
  if (memory == nullptr) throw std::bad_alloc();
  chunks_.emplace_back(memory, std::free);
  if (bytes == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
  for (size_t i = bytes / sizeof(Block); i-- > 0;)
    Delete(*new (static_cast<Block*>(memory) + i) Block);
}

void BlockStore::Clear() noexcept {
  unused_ = nullptr;
  chunks_.clear();
}

}  // namespace polydev::core
