#include "core/stream/executor/record_list.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <thread>

namespace polydev::core {
namespace {

size_t NextSize(std::mt19937& random) {
  return random() % 50 == 0 ? RecordList::kLargestRecord - random() % 16 : random() % 200;
}

TEST(RecordList, DeliversRecordsOfAnySizeInOrderToAnotherThread) {
  constexpr uint32_t kCount = 20000;
  RecordList list;
  std::atomic<uint32_t> appended = 0;
  const std::jthread writer([&] {
    std::mt19937 random(7);
    for (uint32_t i = 0; i < kCount; ++i) {
      const size_t size = NextSize(random);
      std::memset(list.Append(i, size), static_cast<uint8_t>(i), size);
      appended = i + 1;
    }
  });
  std::mt19937 random(7);
  for (uint32_t i = 0; i < kCount; ++i) {
    while (appended <= i) std::this_thread::yield();
    const RecordList::Record record = list.Read();
    const auto size = static_cast<ptrdiff_t>(NextSize(random));
    ASSERT_EQ(record.tag, i);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(record.bytes) % 8, 0);
    ASSERT_EQ(std::count(record.bytes, record.bytes + size, static_cast<std::byte>(i)), size);
  }
}

}  // namespace
}  // namespace polydev::core
