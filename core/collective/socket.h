// The few sockets of a rendezvous. None blocks, and each wait has a deadline.
#ifndef POLYDEV_CORE_COLLECTIVE_SOCKET_H_
#define POLYDEV_CORE_COLLECTIVE_SOCKET_H_

#include <polydev/types.h>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include "core/base/process.h"
#include "core/base/wait.h"

namespace polydev::core {

// A file descriptor, which a forked child closes: the others must see this process's end.
class Descriptor {
 public:
  Descriptor() = default;
  // Throws, with errno and `what`, if the number is negative.
  Descriptor(int number, const char* what);
  Descriptor(Descriptor&& other) noexcept { *this = std::move(other); }
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
  uint32_t generation_ = Generation();
};

// Without a host it is a local socket, which has no file and lets only this user in.
struct Endpoint {
  // Of HOST:PORT or [HOST]:PORT.
  static std::optional<Endpoint> Parse(std::string_view text);
  std::string ToString() const;

  std::string host;
  std::string port;  // Or the local socket's name.
};

Descriptor Listen(const Endpoint& endpoint);
// These two are empty if there is nobody yet.
Descriptor TryAccept(const Descriptor& listener);
Descriptor TryConnect(const Endpoint& endpoint, const Deadline& deadline);
// The numeric address and port of this end.
Endpoint OwnEnd(const Descriptor& socket);

// Returns the bytes that have come so far, or nothing once the other end has closed.
std::optional<size_t> ReadSome(const Descriptor& socket, std::span<std::byte> bytes);

// These give POLYDEV_OK, POLYDEV_TIMED_OUT or, if the other end has closed, POLYDEV_UNAVAILABLE.
polydev_status ReadAll(const Descriptor& socket, std::span<std::byte> bytes,
                       const Deadline& deadline);
polydev_status WriteAll(const Descriptor& socket, std::span<const std::byte> bytes,
                        const Deadline& deadline);

bool SendDescriptor(const Descriptor& socket, const Descriptor& sent);
Descriptor ReceiveDescriptor(const Descriptor& socket, const Deadline& deadline);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_SOCKET_H_
