#include "backends/gloo/address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <vector>
#include "backends/common/hook.h"

namespace polydev::backend::gloo {
namespace {

// In network byte order. An address of 0 marks an unused entry.
struct Interface {
  bool operator==(const Interface&) const = default;

  in_addr_t address;
  in_addr_t mask;
};
using Interfaces = std::array<Interface, 32>;

in_addr_t Ipv4Of(const sockaddr* address) {
  return reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr;
}

bool IsLoopback(const sockaddr* address) {
  return address->sa_family == AF_INET
             ? ntohl(Ipv4Of(address)) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
             : IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
}

Interfaces OwnInterfaces() {
  Interfaces own{};
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return own;
  size_t count = 0;
  for (const ifaddrs* entry = all; entry != nullptr && count < own.size();
       entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET &&
        (entry->ifa_flags & IFF_UP) != 0 && !IsLoopback(entry->ifa_addr))
      own[count++] = {Ipv4Of(entry->ifa_addr), Ipv4Of(entry->ifa_netmask)};
  }
  freeifaddrs(all);
  return own;
}

bool IsOwnHostName(const std::string& text) {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return text == name.data();
}

// Whether the name resolves, and Gloo, which takes its first address, would not listen on loopback.
bool LeadsOutside(const std::string& name) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return false;
  const bool outside = !IsLoopback(found->ai_addr);
  freeaddrinfo(found);
  return outside;
}

// Counts the ranks of other hosts that are in the interface's subnet. Returns -1 if another host
// has the very same address, as every host's Docker bridge has.
int CountNeighbours(const Interface& own, const std::vector<Interfaces>& others) {
  int count = 0;
  for (const Interfaces& other : others) {
    if (std::ranges::count(other, own.address, &Interface::address) != 0) return -1;
    count += std::ranges::any_of(other, [&](const Interface& theirs) {
      return theirs.address != 0 && ((theirs.address ^ own.address) & own.mask) == 0;
    });
  }
  return count;
}

}  // namespace

std::string ChooseAddress(const polydev_bootstrap& bootstrap) {
  const Interfaces own = OwnInterfaces();
  std::vector<Interfaces> others(bootstrap.rank_count);
  if (const polydev_status status =
          bootstrap.all_gather(bootstrap.data, own.data(), others.data(), sizeof own))
    throw Failure(status, "the ranks' exchange has failed");
  if (!IsOwnHostName(bootstrap.address) || LeadsOutside(bootstrap.address))
    return bootstrap.address;

  std::erase(others, own);  // Those ranks are on this host.
  in_addr best = {htonl(INADDR_LOOPBACK)};
  int most = -1;
  for (const Interface& candidate : own) {
    if (candidate.address == 0 || others.empty()) break;
    if (const int neighbours = CountNeighbours(candidate, others); neighbours > most) {
      most = neighbours;
      best.s_addr = candidate.address;
    }
  }
  std::array<char, INET_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET, &best, text.data(), text.size());
}

}  // namespace polydev::backend::gloo
