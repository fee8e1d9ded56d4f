// Free blocks by size, in constant time: a two-level segregated fit (TLSF), with 32 bins for each
// power of two. Unlike textbook TLSF, a search starts in the request's own bin, so that a block
// which fits exactly is found.
#ifndef POLYDEV_CORE_ALLOCATOR_FREE_INDEX_H_
#define POLYDEV_CORE_ALLOCATOR_FREE_INDEX_H_

#include <array>
#include <bit>
#include <cstdint>
#include "core/allocator/block.h"
#include "core/allocator/search.h"

namespace polydev::core {

// Every block's size is a multiple of this.
inline constexpr uint64_t kLeastBlock = 256;

// What a visitor tells FreeIndex::Scan about a block.
enum class Verdict : uint8_t {
  kUsed,      // Go on.
  kPassOver,  // Go on, but count the block against its bin's bound.
  kEnough,    // The same, and stop at the end of the bin.
};

class FreeIndex {
 public:
  bool empty() const { return levels_ == 0; }

  void Insert(Block& block) {
    const uint32_t bin = BinOf(block.size);
    block.index = this;
    block.previous = nullptr;
    block.next = heads_[bin];
    if (block.next != nullptr) block.next->previous = &block;
    heads_[bin] = &block;
    bins_[bin / kWidth] |= 1U << (bin % kWidth);
    levels_ |= uint64_t{1} << (bin / kWidth);
  }

  void Remove(Block& block) {
    block.index = nullptr;
    if (block.next != nullptr) block.next->previous = block.previous;
    if (block.previous != nullptr) {
      block.previous->next = block.next;
      return;
    }
    const uint32_t bin = BinOf(block.size);
    heads_[bin] = block.next;
    if (block.next != nullptr) return;
    bins_[bin / kWidth] &= ~(1U << (bin % kWidth));
    if (bins_[bin / kWidth] == 0) levels_ &= ~(uint64_t{1} << (bin / kWidth));
  }

  // Returns a block of at least `size` that `accept` takes, and within a bin's 3% the smallest.
  // Looks at `effort` blocks at most in each bin, so only kUnbounded is sure to find a fit. With
  // `lowest`, the lowest address among those blocks wins instead of the first.
  template <class Accept>
  [[gnu::always_inline]] Block* Find(uint64_t size, uint32_t effort, bool lowest,
                                     const Accept& accept) const {
    for (uint32_t bin = FirstBinFrom(BinOf(size)); bin != kBins; bin = FirstBinFrom(bin + 1)) {
      Block* found = nullptr;
      uint32_t left = effort;
      for (Block* block = heads_[bin]; block != nullptr && left-- != 0; block = block->next) {
        if (block->size < size || !accept(*block)) continue;
        if (!lowest) return block;
        if (found == nullptr || block->address < found->address) found = block;
      }
      if (found != nullptr) return found;
    }
    return nullptr;
  }

  // Visits the blocks of at least `size`, from small bins to large, and leaves a bin after passing
  // over `most_per_bin` of its blocks. `visit` returns a Verdict, and must not change the index.
  template <class Visit>
  void Scan(uint64_t size, uint32_t most_per_bin, const Visit& visit) const {
    bool enough = false;
    for (uint32_t bin = FirstBinFrom(BinOf(size)); bin != kBins && !enough;
         bin = FirstBinFrom(bin + 1)) {
      uint32_t left = most_per_bin;
      for (Block* block = heads_[bin]; block != nullptr && left != 0; block = block->next) {
        const Verdict verdict = block->size >= size ? visit(*block) : Verdict::kPassOver;
        if (verdict != Verdict::kUsed) --left;
        enough |= verdict == Verdict::kEnough;
      }
    }
  }

  // Visits every block of at least `size`.
  template <class Visit>
  void ForEach(uint64_t size, const Visit& visit) const {
    Scan(size, kUnbounded, [&](Block& block) {
      visit(block);
      return Verdict::kUsed;
    });
  }

  // Returns 0 for an empty index. If the top bin holds more than 256 blocks, the result may be up
  // to a bin's 3% too small.
  uint64_t LargestSize() const {
    if (empty()) return 0;
    const uint32_t level = Log2(levels_);
    uint64_t largest = 0;
    uint32_t left = 256;
    for (Block* block = heads_[level * kWidth + Log2(bins_[level])];
         block != nullptr && left-- != 0; block = block->next) {
      if (block->size > largest) largest = block->size;
    }
    return largest;
  }

 private:
  static constexpr uint32_t kWidthLog = 5;
  static constexpr uint32_t kWidth = 1U << kWidthLog;
  static constexpr uint32_t kLevels = 52;  // For sizes up to 2^64.
  static constexpr uint32_t kBins = kLevels * kWidth;

  static uint32_t Log2(uint64_t number) {
    return 63 - static_cast<uint32_t>(__builtin_clzll(number));
  }

  static uint32_t BinOf(uint64_t size) {
    const uint64_t units = size / kLeastBlock;
    const uint32_t shift = Log2(units | kWidth) - kWidthLog;
    return shift * kWidth + static_cast<uint32_t>(units >> shift);
  }

  // The first bin from `bin` on that holds a block, or kBins.
  uint32_t FirstBinFrom(uint32_t bin) const {
    if (const uint32_t here = bins_[bin / kWidth] >> (bin % kWidth); here != 0)
      return bin + std::countr_zero(here);
    const uint64_t higher = levels_ & (~uint64_t{1} << (bin / kWidth));
    if (higher == 0) return kBins;
    const uint32_t level = std::countr_zero(higher);
    return level * kWidth + std::countr_zero(bins_[level]);
  }

  uint64_t levels_ = 0;
  std::array<uint32_t, kLevels + 1> bins_{};
  std::array<Block*, kBins> heads_{};
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_ALLOCATOR_FREE_INDEX_H_
