// One rank's connection to one peer, through memory that both have mapped.
//
// The protocol. Each direction has a Ring of four slots, which the sender fills and the receiver
// polls. A slot holds a message's header, and a small payload too. A larger payload lies in one of
// eight buffers that the two ranks share, and the slot names that buffer.
//
// The cost of a message is in the cache lines that move between the two cores, so three rules keep
// them few:
// - A receiver keeps the buffer that it has just read, and gives the sender another in exchange.
//   Its next send then writes to memory that its own cache holds. Each rank always owns four.
// - A receiver reports its progress in a Receipt. It stores the receipt in the ring, and also sends
//   the receipt with each message of its own. While messages flow both ways, the sender never has
//   to fetch the ring's copy.
// - A rank that has received a message is likely to send one soon. So it claims its next slot's
//   cache line at once, and that trip overlaps with the work between the two operations.
#ifndef POLYDEV_CORE_COLLECTIVE_RING_H_
#define POLYDEV_CORE_COLLECTIVE_RING_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include "core/collective/transport.h"

namespace polydev::core {

// Lies in shared memory, which starts as zeros.
struct Ring {
  static constexpr uint32_t kSlots = 4;
  static constexpr size_t kLine = 128;  // Processors fetch cache lines in pairs.
  // A header's `place` is a buffer's number, or this for a payload in the slot.
  static constexpr uint32_t kInSlot = 15;

  // How many messages a receiver has dropped, and for each slot, the buffer (or kInSlot) that it
  // gave in exchange for the slot's latest message. It is one word, so it is stored atomically.
  class Receipt {
   public:
    uint64_t dropped() const { return bits_ >> 16; }
    uint32_t returned(uint64_t message) const { return bits_ >> Shift(message) & 15; }
    void Add(uint64_t place) {
      const uint64_t shift = Shift(dropped());
      bits_ = ((bits_ & ~(uint64_t{15} << shift)) | place << shift) + (1 << 16);
    }

   private:
    static uint64_t Shift(uint64_t message) { return message % kSlots * 4; }

    uint64_t bits_;
  };

  struct alignas(kLine) Slot {
    Header header;    // Its `ready` is the message's number, from 1, and is written last.
    Receipt receipt;  // For the messages of the opposite direction.
    std::array<std::byte, kLine - sizeof(Header) - sizeof(Receipt)> payload;
  };

  std::array<Slot, kSlots> slots;
  alignas(kLine) Receipt receipt;  // The receiver writes it.
};

// One rank's end of the two rings between a pair of ranks. Its functions are as Transport's.
class RingPair {
 public:
  static constexpr uint32_t kBuffers = 2 * Ring::kSlots;

  RingPair() = default;
  // `buffers` holds kBuffers of `chunk` bytes. Exactly one of the two ends is the `first`.
  RingPair(Ring& out, Ring& in, std::byte* buffers, size_t chunk, bool first)
      : out_(&out), in_(&in), buffers_(buffers), chunk_(chunk) {
    for (uint32_t i = 0; i < Ring::kSlots; ++i) AddCold(first ? i : Ring::kSlots + i);
  }

  bool Send(const Header& header, const std::byte* payload, size_t size) {
    if (sent_ - acknowledged_ == Ring::kSlots && !FetchReceipt()) return false;
    Ring::Slot& slot = next();
    uint32_t place = Ring::kInSlot;
    if (size > slot.payload.size()) {
      place = free_[--free_count_];
      std::memcpy(buffers_ + place * chunk_, payload, size);
    } else if (size != 0) {
      std::memcpy(slot.payload.data(), payload, size);
    }
    slot.receipt = receipt_;
    slot.header.place = place;
    slot.header.what = header.what;
    slot.header.count = header.count;
    slot.header.bytes = header.bytes;
    std::atomic_ref(slot.header.ready)
        .store(static_cast<uint32_t>(++sent_), std::memory_order_release);
    return true;
  }

  const Header* Peek() const {
    Header& header = oldest().header;
    const uint32_t ready = std::atomic_ref(header.ready).load(std::memory_order_acquire);
    return ready == static_cast<uint32_t>(receipt_.dropped() + 1) ? &header : nullptr;
  }

  const std::byte* Payload() const {
    const Ring::Slot& slot = oldest();
    return slot.header.place == Ring::kInSlot ? slot.payload.data()
                                              : buffers_ + slot.header.place * chunk_;
  }

  void Drop() {
    const Ring::Slot& slot = oldest();
    Apply(slot.receipt);
    uint32_t place = slot.header.place;
    if (place != Ring::kInSlot && (free_count_ != 0 || (FetchReceipt() && free_count_ != 0))) {
      // Give away the coldest buffer, and send from this one next.
      std::swap(place, free_[0]);
      std::rotate(free_.begin(), free_.begin() + 1, free_.begin() + free_count_);
    }
    ClaimCacheLine(next());
    receipt_.Add(place);
    std::atomic_ref(in_->receipt).store(receipt_, std::memory_order_release);
  }

 private:
  Ring::Slot& oldest() const { return in_->slots[receipt_.dropped() % Ring::kSlots]; }
  Ring::Slot& next() const { return out_->slots[sent_ % Ring::kSlots]; }

  // Only a hint to the processor: it changes no memory.
  static void ClaimCacheLine(const Ring::Slot& slot) {
#ifdef __x86_64__
    // Without -mprfchw, __builtin_prefetch would fetch the line for reading only.
    __asm__ volatile("prefetchw %0" : : "m"(slot.header));
#else
    __builtin_prefetch(&slot.header, 1);
#endif
  }

  // Returns whether the peer has dropped a message that this rank did not know of.
  bool FetchReceipt() {
    const uint64_t before = acknowledged_;
    Apply(std::atomic_ref(out_->receipt).load(std::memory_order_acquire));
    return acknowledged_ != before;
  }

  // A receipt that is older than one already applied changes nothing.
  void Apply(Ring::Receipt receipt) {
    for (; acknowledged_ < receipt.dropped(); ++acknowledged_) {
      if (const uint32_t place = receipt.returned(acknowledged_); place != Ring::kInSlot)
        AddCold(place);
    }
  }

  // Adds a buffer that this rank's cache does not hold.
  void AddCold(uint32_t place) {
    free_ = {place, free_[0], free_[1], free_[2]};
    ++free_count_;
  }

  Ring* out_ = nullptr;
  Ring* in_ = nullptr;
  std::byte* buffers_ = nullptr;
  size_t chunk_ = 0;
  uint64_t sent_ = 0;
  uint64_t acknowledged_ = 0;  // The sent messages that the peer is known to have dropped.
  Ring::Receipt receipt_{};    // For the peer's messages.
  // This rank's buffers that hold no message. The last is the one that it has read last.
  std::array<uint32_t, Ring::kSlots> free_{};
  uint32_t free_count_ = 0;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_RING_H_
