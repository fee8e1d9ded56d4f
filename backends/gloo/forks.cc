#include "backends/gloo/forks.h"

#include <fcntl.h>
#include <gloo/transport/tcp/address.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <filesystem>
#include <map>
#include <mutex>

namespace polydev::backend::gloo {
namespace {

struct Sockets {
  struct Socket {
    int number;
    ino_t inode;  // Gloo may have closed the socket, and another file may have its number.
  };

  static Sockets& Get() {
    static auto* sockets = new Sockets;
    return *sockets;
  }

  std::mutex mutex;
  std::multimap<const ClosedInChildren*, Socket> by_owner;
};

ino_t InodeOf(int number) {
  struct stat status{};
  return fstat(number, &status) == 0 ? status.st_ino : 0;
}

void CloseInChild() {
  for (const auto& [owner, socket] : Sockets::Get().by_owner) {
    if (InodeOf(socket.number) == socket.inode) close(socket.number);
  }
  Sockets::Get().mutex.unlock();
}

}  // namespace

ClosedInChildren::ClosedInChildren(const std::set<std::string>& addresses) {
  Sockets& sockets = Sockets::Get();
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { Sockets::Get().mutex.lock(); }, [] { Sockets::Get().mutex.unlock(); }, CloseInChild);
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int number = std::stoi(entry.path().filename());
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    if (getsockname(number, reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
        (address.ss_family != AF_INET && address.ss_family != AF_INET6) ||
        !addresses.contains(::gloo::transport::tcp::Address(address).str()))
      continue;
    fcntl(number, F_SETFD, FD_CLOEXEC);
    const std::lock_guard guard(sockets.mutex);
    sockets.by_owner.emplace(this, Sockets::Socket{number, InodeOf(number)});
  }
}

ClosedInChildren::~ClosedInChildren() {
  const std::lock_guard guard(Sockets::Get().mutex);
  Sockets::Get().by_owner.erase(this);
}

}  // namespace polydev::backend::gloo
