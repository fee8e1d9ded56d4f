#include "core/allocator/free_index.h"
#include <gtest/gtest.h>
#include <algorithm>
#include <random>
#include <vector>

namespace polydev::core {
namespace {

bool Any(const Block& /*block*/) { return true; }

TEST(FreeIndex, FindsAFitWheneverThereIsOneAndWithinABinOfTheBest) {
  std::mt19937_64 random(1);
  const auto any_size = [&] { return kLeastBlock * (1 + (random() >> (12 + random() % 52))); };
  std::vector<Block> blocks(200);
  FreeIndex index;
  for (int step = 0; step < 20'000; ++step) {
    Block& block = blocks[random() % blocks.size()];
    if (block.index != nullptr) {
      index.Remove(block);
    } else {
      block.size = any_size();
      index.Insert(block);
    }
    const uint64_t size = step % 2 == 0 ? block.size : any_size();
    std::vector<uint64_t> fits;
    uint64_t largest = 0;
    for (const Block& each : blocks) {
      if (each.index != nullptr) largest = std::max(largest, each.size);
      if (each.index != nullptr && each.size >= size) fits.push_back(each.size);
    }
    ASSERT_EQ(index.LargestSize(), largest);
    size_t visited = 0;
    index.ForEach(size, [&](const Block&) { ++visited; });
    ASSERT_EQ(visited, fits.size());
    const Block* found = index.Find(size, UINT32_MAX, false, Any);
    ASSERT_EQ(found == nullptr, fits.empty());
    if (found == nullptr) continue;
    ASSERT_GE(found->size, size);
    ASSERT_LE(found->size - std::ranges::min(fits), found->size / 32);
  }
}

TEST(FreeIndex, PassesOverFewBlocksUnlessAskedTo) {
  constexpr uint64_t kSize = uint64_t{1} << 18;
  std::vector<Block> blocks(20);
  FreeIndex index;
  for (Block& block : blocks) {
    block.size = &block == blocks.data() ? kSize + kLeastBlock : kSize;
    index.Insert(block);
  }
  EXPECT_EQ(index.Find(kSize + kLeastBlock, 8, false, Any), nullptr);
  EXPECT_EQ(index.Find(kSize + kLeastBlock, 20, false, Any), blocks.data());
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i].address = i == 5 ? 0 : kSize * 2 * (i + 1);
  EXPECT_EQ(index.Find(kSize, 20, true, Any), &blocks[5]);
  EXPECT_EQ(index.Find(kSize, 20, false, [](const Block&) { return false; }), nullptr);
}

}  // namespace
}  // namespace polydev::core
