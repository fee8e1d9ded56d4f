// Each ordered pair of ranks has a ring of headers, which hold the smallest payloads too. Larger
// ones lie in buffers that the two ranks share. A receiver keeps the buffer that it has just read,
// and gives back another: writing to memory that its own cache holds takes half as long.
//
// A rank is alive while it holds a lock on its byte of the memory's file, which the kernel drops
// however it ends.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <algorithm>
#include <bit>
#include <cstring>
#include "core/base/process.h"
#include "core/base/text.h"
#include "core/collective/socket.h"
#include "core/collective/transport.h"

namespace polydev::core {
namespace {

constexpr size_t kSlots = 4;
constexpr size_t kLine = 128;  // Processors fetch cache lines in pairs.

struct alignas(kLine) Farewell {
  std::atomic<uint32_t> said;
  std::array<char, 4 * kLine - 4> why;
};

constexpr uint32_t kInSlot = UINT32_MAX;  // As a header's place. Any other is a buffer's number.

struct alignas(kLine) Slot {
  Header header;
  std::array<std::byte, 64 - sizeof(Header)> payload;
};

struct Ring {
  std::array<Slot, kSlots> slots;
  // The receiver writes these: its count, and the buffer that it gives back for each slot.
  alignas(kLine) std::atomic<uint32_t> dropped;
  std::array<uint32_t, kSlots> returned;
};

// Large enough to hide the hand-over, and small enough that a rank's rings stay in its cache.
size_t ChunkFor(uint32_t ranks) {
  return std::clamp<size_t>(std::bit_floor((size_t{256} << 10) / ranks), 4096, 65536);
}

class SharedMemory final : public Transport {
 public:
  explicit SharedMemory(const Membership& members)
      : rank_(members.rank), ranks_(members.size()), chunk_(ChunkFor(ranks_)), peers_(ranks_) {}
  ~SharedMemory() override {
    if (memory_ != nullptr && generation_ == Generation()) munmap(memory_, size());
  }

  size_t size() const { return BuffersAt() + size_t{ranks_} * (ranks_ - 1) * kSlots * chunk_; }

  void Attach(const Descriptor& file) {
    void* memory = mmap(nullptr, size(), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    if (memory == MAP_FAILED)
      Fail(POLYDEV_OUT_OF_MEMORY, "cannot map ", FormatBytes(size()),
           " of shared memory: ", SystemMessage(errno));
    memory_ = static_cast<std::byte*>(memory);
    madvise(memory, size(), MADV_DONTFORK);
    // A lock belongs to an opening of the file, and all ranks share the one that was handed round.
    own_file_ = {open(Concat("/proc/self/fd/", file.get()).c_str(), O_RDWR | O_CLOEXEC),
                 "open the shared memory again"};
    flock lock = LockOf(rank_);
    if (fcntl(own_file_.get(), F_OFD_SETLK, &lock) != 0)
      Fail(POLYDEV_FAILED, "cannot lock the shared memory: ", SystemMessage(errno));
    auto* rings = reinterpret_cast<Ring*>(memory_ + ranks_ * sizeof(Farewell));
    for (size_t other = 0; other < ranks_; ++other) {
      if (other == rank_) continue;
      const size_t high = std::max<size_t>(other, rank_);
      const size_t pair = high * (high - 1) / 2 + std::min<size_t>(other, rank_);
      Peer& peer =
          peers_[other] = {&rings[rank_ * size_t{ranks_} + other], &rings[other * ranks_ + rank_],
                           memory_ + BuffersAt() + pair * 2 * kSlots * chunk_};
      for (uint32_t i = 0; i < kSlots; ++i) peer.free.push_back(rank_ < other ? i : kSlots + i);
    }
  }

  const char* name() const override { return "shared_memory"; }
  size_t chunk() const override { return chunk_; }

  bool Send(uint32_t to, const Header& header, const std::byte* payload, size_t size) override {
    Peer& peer = peers_[to];
    if (peer.sent - peer.known_dropped == kSlots && !peer.TakeBack()) return false;
    Slot& slot = peer.out->slots[peer.sent % kSlots];
    uint32_t place = kInSlot;
    if (size > slot.payload.size()) {
      place = peer.free.back();
      peer.free.pop_back();
      std::memcpy(peer.buffers + place * chunk_, payload, size);
    } else if (size != 0) {
      std::memcpy(slot.payload.data(), payload, size);
    }
    slot.header.place = place;
    slot.header.what = header.what;
    slot.header.count = header.count;
    slot.header.bytes = header.bytes;
    std::atomic_ref(slot.header.ready).store(++peer.sent, std::memory_order_release);
    return true;
  }

  const Header* Peek(uint32_t from) override {
    const Peer& peer = peers_[from];
    Header& header = peer.oldest().header;
    return std::atomic_ref(header.ready).load(std::memory_order_acquire) == peer.dropped + 1
               ? &header
               : nullptr;
  }

  const std::byte* Payload(uint32_t from, const Header& oldest) override {
    const Peer& peer = peers_[from];
    return oldest.place == kInSlot ? peer.oldest().payload.data()
                                   : peer.buffers + oldest.place * chunk_;
  }

  void Drop(uint32_t from) override {
    Peer& peer = peers_[from];
    uint32_t place = peer.oldest().header.place;
    if (place != kInSlot && peer.free.empty()) peer.TakeBack();
    if (place != kInSlot && !peer.free.empty()) {
      std::swap(place, peer.free.front());
      std::ranges::rotate(peer.free, peer.free.begin() + 1);
    }
    peer.in->returned[peer.dropped % kSlots] = place;
    peer.in->dropped.store(++peer.dropped, std::memory_order_release);
  }

  std::optional<std::string> WhyGone(uint32_t peer) override {
    flock lock = LockOf(peer);
    const bool ended = fcntl(own_file_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
    if (const Farewell& farewell = FarewellOf(peer); farewell.said != 0)
      return Concat("has given up: ", farewell.why.data());
    return ended ? std::optional<std::string>("has died or left the group") : std::nullopt;
  }

  void Leave(const std::string& why) noexcept override {
    Farewell& farewell = FarewellOf(rank_);
    why.copy(farewell.why.data(), farewell.why.size() - 1);
    farewell.said = 1;
  }

 private:
  // The counts wrap around.
  struct Peer {
    Slot& oldest() const { return in->slots[dropped % kSlots]; }

    // Returns whether it has dropped any message since the last call.
    bool TakeBack() {
      const uint32_t before = known_dropped;
      for (const uint32_t now = out->dropped.load(std::memory_order_acquire); known_dropped != now;
           ++known_dropped) {
        if (const uint32_t place = out->returned[known_dropped % kSlots]; place != kInSlot)
          free.insert(free.begin(), place);
      }
      return known_dropped != before;
    }

    Ring* out;
    Ring* in;
    std::byte* buffers;
    uint32_t sent;
    uint32_t known_dropped;  // Of those.
    uint32_t dropped;
    std::vector<uint32_t> free;  // This rank's buffers. The last is the one that it has read last.
  };

  static flock LockOf(uint32_t rank) {
    return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
  }

  size_t BuffersAt() const {
    return (ranks_ * (sizeof(Farewell) + ranks_ * sizeof(Ring)) / 4096 + 1) * 4096;
  }
  Farewell& FarewellOf(uint32_t rank) const { return reinterpret_cast<Farewell*>(memory_)[rank]; }

  const uint32_t generation_ = Generation();
  const uint32_t rank_;
  const uint32_t ranks_;
  const size_t chunk_;
  std::byte* memory_ = nullptr;
  Descriptor own_file_;
  std::vector<Peer> peers_;
};

void HandOut(const Descriptor& listener, const Descriptor& file, const Membership& members) {
  const Deadline deadline(members.timeout_ns);
  uint32_t served = 1;
  for (Backoff backoff; served < members.size(); backoff.Pause()) {
    const Descriptor rank = TryAccept(listener);
    if (rank && SendDescriptor(rank, file)) ++served;
    if (!rank && deadline.Expired())
      Fail(POLYDEV_TIMED_OUT, "not every rank fetched the shared memory within ",
           deadline.Describe());
  }
}

}  // namespace

std::unique_ptr<Transport> ConnectBySharedMemory(Bootstrap& bootstrap) {
  const Membership& members = bootstrap.members();
  auto transport = std::make_unique<SharedMemory>(members);
  const Endpoint endpoint = {"", "memory." + FormatHex(bootstrap.Gather(RandomNumber())[0])};
  Descriptor file;
  Descriptor listener;
  Descriptor connection;
  bootstrap.Together([&] {
    if (members.rank != 0) return;
    file = {memfd_create("polydev-group", MFD_CLOEXEC), "make shared memory"};
    if (ftruncate(file.get(), static_cast<off_t>(transport->size())) != 0)
      Fail(POLYDEV_OUT_OF_MEMORY, "cannot make shared memory: ", SystemMessage(errno));
    listener = Listen(endpoint);
  });
  // All have connected before rank 0 accepts, so it never waits for one that has died.
  bootstrap.Together([&] {
    if (members.rank != 0) connection = TryConnect(endpoint, Deadline(members.timeout_ns));
    if (members.rank != 0 && !connection)
      Fail(POLYDEV_UNAVAILABLE,
           "it cannot reach the first rank's local socket; are they the same user?");
  });
  bootstrap.Together([&] {
    if (members.rank == 0) {
      HandOut(listener, file, members);
    } else {
      file = ReceiveDescriptor(connection, Deadline(members.timeout_ns));
    }
    if (!file) Fail(POLYDEV_FAILED, "it did not get the shared memory");
    transport->Attach(file);
  });
  return transport;
}

}  // namespace polydev::core
