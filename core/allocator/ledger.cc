#include "core/allocator/ledger.h"

#include <algorithm>
#include <utility>

namespace polydev::core {

Ledger::Records Ledger::StartRecording(Records room, size_t most) {
  recording_ = true;
  most_records_ = most;
  oldest_ = 0;
  started_ = Clock::now();
  return std::exchange(records_, std::move(room));
}

Ledger::Records Ledger::records() const {
  Records ordered(records_.size());
  std::ranges::rotate_copy(records_, records_.begin() + static_cast<ptrdiff_t>(oldest_),
                           ordered.begin());
  return ordered;
}

void Ledger::Record(const Block& block, uint32_t kind) noexcept {
  const polydev_memory_record record = {
      .size = sizeof record,
      .kind = kind,
      .id = block.id,
      .time_ns = static_cast<uint64_t>(std::chrono::nanoseconds(Clock::now() - started_).count()),
      .address = block.address,
      .bytes = block.requested,
      .stream = block.stream,
      .allocated = allocated,
      .reserved = reserved,
  };
  if (records_.size() < most_records_) {
    records_.push_back(record);  // Within its capacity.
    return;
  }
  records_[oldest_] = record;
  oldest_ = (oldest_ + 1) % most_records_;
}

}  // namespace polydev::core
