// Fuzzes both ends of the rendezvous, on loopback. A relay records a real one, and changed copies
// of each side's bytes are played back to the other.

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <future>
#include <random>
#include "tests/support/product.h"

namespace polydev::test {
namespace {

class Socket {
 public:
  explicit Socket(int number = socket(AF_INET, SOCK_STREAM, 0)) : number_(number) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() { close(number_); }

  // Returns its port.
  uint16_t Listen() const {
    sockaddr_in address = Loopback(0);
    socklen_t size = sizeof address;
    EXPECT_EQ(bind(number_, reinterpret_cast<sockaddr*>(&address), size) | listen(number_, 64) |
                  getsockname(number_, reinterpret_cast<sockaddr*>(&address), &size),
              0);
    return ntohs(address.sin_port);
  }
  Socket Accept() const { return Socket(accept(number_, nullptr, nullptr)); }
  bool Connect(uint16_t port) const {
    const sockaddr_in address = Loopback(port);
    return connect(number_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  }

  bool Readable() const {
    pollfd entry = {number_, POLLIN, 0};
    return poll(&entry, 1, 1) == 1;
  }
  std::string Read() const {
    std::string bytes(4096, '\0');
    bytes.resize(Readable() ? std::max<ssize_t>(recv(number_, bytes.data(), bytes.size(), 0), 0)
                            : 0);
    return bytes;
  }
  void Write(const std::string& bytes) const {
    send(number_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  void StopWriting() const { shutdown(number_, SHUT_WR); }

 private:
  static sockaddr_in Loopback(uint16_t port) {
    return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  }

  int number_;
};

// As a process of its own, since each is its job's first group. Its status is 0 if it made the
// group, and 3 if it gave a clear error.
Outcome Join(uint32_t rank, uint16_t port, const char* timeout) {
  return Execute({"env", "POLYDEV_JOB=fuzz", "POLYDEV_WORLD_SIZE=2",
                  "POLYDEV_RANK=" + std::to_string(rank),
                  "POLYDEV_MASTER=127.0.0.1:" + std::to_string(port),
                  std::string("POLYDEV_TIMEOUT=") + timeout, DataPath("tests/stress/join")});
}

bool IsRunning(const std::future<Outcome>& rank) {
  return rank.wait_for(Timeout(0)) != std::future_status::ready;
}

// What each rank sent.
std::array<std::string, 2> RecordHandshake() {
  const uint16_t port = Socket().Listen();
  const Socket relay;
  auto first = std::async(std::launch::async, Join, 0, port, "60");
  auto second = std::async(std::launch::async, Join, 1, relay.Listen(), "60");
  const std::array<Socket, 2> ends = {Socket(), relay.Accept()};
  EXPECT_TRUE(Eventually([&] { return ends[0].Connect(port); }));
  std::array<std::string, 2> sent;
  for (size_t rank = 0; IsRunning(first) || IsRunning(second); rank = 1 - rank) {
    const std::string bytes = ends.at(rank).Read();
    sent.at(rank) += bytes;
    ends.at(1 - rank).Write(bytes);
  }
  EXPECT_EQ(first.get().status | second.get().status, 0);
  return sent;
}

std::string Play(uint32_t rank, const std::string& others_bytes, const char* timeout) {
  const Socket listener;
  const uint16_t port = rank == 0 ? Socket().Listen() : listener.Listen();
  auto joining = std::async(std::launch::async, Join, rank, port, timeout);
  while (rank == 1 && IsRunning(joining) && !listener.Readable()) {
  }
  const Socket other = rank == 1 && listener.Readable() ? listener.Accept() : Socket();
  while (rank == 0 && IsRunning(joining) && !other.Connect(port)) std::this_thread::yield();
  other.Write(others_bytes);
  other.StopWriting();
  const Outcome outcome = joining.get();
  EXPECT_TRUE(outcome.status == 0 || outcome.status == 3) << outcome.status << outcome.err;
  return outcome.err;
}

// Returns a copy of `bytes` that is cut short, has a huge length in it, is shifted, or has one byte
// changed.
std::string Damaged(std::string bytes, int kind, std::mt19937& random) {
  const size_t at = random() % bytes.size();
  switch (kind % 4) {
    case 0: return bytes.substr(0, at);
    case 1: return bytes.replace(at, 8, 8, '\xff');
    case 2: return bytes.insert(at, random() % 512, '0');
    default: return bytes.replace(at, 1, 1, static_cast<char>(random()));
  }
}

TEST(Fuzz, NoBytesOfAnotherRankCrashOrHangTheHandshake) {
  const std::array<std::string, 2> sent = RecordHandshake();
  for (uint32_t rank = 0; rank < 2; ++rank) {
    ASSERT_GT(sent.at(1 - rank).size(), 100);
    ExpectMentions(Play(rank, sent.at(1 - rank), "3"),
                   {rank == 0 ? "fetched the shared memory" : "come back changed"});
    int heard = 0;
    std::mt19937 random(10);
    for (int round = 0; round < 60; ++round) {
      const std::string bytes = Damaged(sent.at(1 - rank), round, random);
      alarm(60);
      heard += Play(rank, bytes, "0.05").find("did not join") == std::string::npos ? 1 : 0;
    }
    EXPECT_GT(heard, 0);
  }
}

}  // namespace
}  // namespace polydev::test
