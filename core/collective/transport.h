// Ordered messages between the ranks of a group, for the host engine. No call blocks, and all come
// from one thread at a time.
#ifndef POLYDEV_CORE_COLLECTIVE_TRANSPORT_H_
#define POLYDEV_CORE_COLLECTIVE_TRANSPORT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include "core/collective/bootstrap.h"

namespace polydev::core {

// What starts each message. It says which operation the sender is in, so the checks across ranks
// cost no further message.
struct Header {
  static uint64_t What(uint64_t kind, uint64_t type, uint64_t reduction, uint64_t root) {
    return kind | type << 8 | reduction << 16 | root << 32;
  }
  uint32_t kind() const { return what & 0xff; }
  uint32_t type() const { return what >> 8 & 0xff; }
  uint32_t reduction() const { return what >> 16 & 0xff; }
  uint32_t root() const { return what >> 32; }
  bool Matches(const Header& other) const {
    return what == other.what && count == other.count && bytes == other.bytes;
  }

  uint32_t ready;  // This and `place` are the transport's own.
  uint32_t place;
  uint64_t what;
  uint64_t count;
  uint64_t bytes;  // Of all the messages of this flow.
};

class Transport {
 public:
  virtual ~Transport() = default;

  virtual const char* name() const = 0;
  // The most bytes after a header. It is the same on every rank, and a multiple of 16.
  virtual size_t chunk() const = 0;

  // False if there is no room yet.
  virtual bool Send(uint32_t peer, const Header& header, const std::byte* payload, size_t size) = 0;
  // The peer's oldest message, or null.
  virtual const Header* Peek(uint32_t peer) = 0;
  virtual const std::byte* Payload(uint32_t peer, const Header& oldest) = 0;
  virtual void Drop(uint32_t peer) = 0;
  // Whether what was sent would arrive even if this process ended.
  virtual bool Flushed(uint32_t /*peer*/) { return true; }

  // Why no more will come from the peer, as the rest of a sentence. It may be slow.
  virtual std::optional<std::string> WhyGone(uint32_t peer) = 0;
  // Tells the others that this rank has given up.
  virtual void Leave(const std::string& why) noexcept = 0;
};

// For ranks on one host. The memory has no name, so none can be left behind.
std::unique_ptr<Transport> ConnectBySharedMemory(Bootstrap& bootstrap);
// Through the plugin `gloo`.
std::unique_ptr<Transport> ConnectByPlugin(Bootstrap& bootstrap);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_TRANSPORT_H_
