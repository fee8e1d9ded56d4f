#include "core/collective/meeting_point.h"

#include <algorithm>
#include "core/base/environment.h"
#include "core/base/error.h"
#include "core/base/log.h"

namespace polydev::core {
namespace {

bool MeansLoopback(const std::string& host) {
  std::string name = Lower(host);
  if (name.ends_with('.')) name.pop_back();
  return name.ends_with(".localhost") ||
         std::ranges::count(Split("localhost localhost.localdomain localhost4 localhost6 "
                                  "ip6-localhost ip6-loopback",
                                  ' '),
                            name) != 0;
}

std::vector<Descriptor> ListenAtOwn(const std::vector<std::string>& addresses, std::string port) {
  std::vector<Descriptor> listeners;
  for (const std::string& address : addresses) {
    if (Descriptor listener = TryListen({address, port})) {
      port = OwnEnd(listener).port;
      listeners.push_back(std::move(listener));
    }
  }
  return listeners;
}

// Returns POLYDEV_ADDRESS if it is one numeric address that other hosts could reach.
std::optional<std::string> GivenAddress() {
  std::optional<std::string> given = Variable("POLYDEV_ADDRESS");
  if (given && (!IsNumericAddress(*given) || IsLoopback(*given))) given.reset();
  return given;
}

// Listens for a name that is `loopback` here, and that other hosts know by another address.
std::vector<Descriptor> ListenBeyondLoopback(const Endpoint& endpoint,
                                             const std::string& loopback) {
  std::vector<Descriptor> listeners;
  if (const auto given = GivenAddress()) {
    listeners.push_back(Listen({*given, endpoint.port}));
    listeners.push_back(Listen({loopback, OwnEnd(listeners[0]).port}));
    return listeners;
  }
  Log(POLYDEV_LOG_WARN, Quote(endpoint.host), " is ", loopback,
      " here, which other hosts cannot reach, so rank 0 listens on every interface; set "
      "POLYDEV_ADDRESS to this host's address to listen only there");
  listeners.push_back(Listen({loopback == "::1" ? "::" : "0.0.0.0", endpoint.port}));
  return listeners;
}

}  // namespace

std::vector<Descriptor> ListenAt(const Endpoint& endpoint, Callers callers,
                                 const Deadline& deadline) {
  std::vector<Descriptor> listeners;
  if (endpoint.host.empty() || IsNumericAddress(endpoint.host)) {
    listeners.push_back(Listen(endpoint));
    return listeners;
  }
  HostLookup lookup(endpoint.host);
  std::vector<std::string> tried;
  const auto describe_foreign = [&] {
    return Concat(Quote(endpoint.host), " is ", Join(tried, " and "),
                  ", which is no address of rank 0's host (if it is forwarded there, set "
                  "POLYDEV_ADDRESS to the address that it is forwarded to)");
  };
  for (Backoff backoff;; backoff.Pause()) {
    const std::vector<std::string>& addresses = lookup.Poll();
    if (!addresses.empty()) {
      if (IsLoopback(addresses[0]) && callers == Callers::kOnAnyHost &&
          !MeansLoopback(endpoint.host))
        return ListenBeyondLoopback(endpoint, addresses[0]);
      listeners = ListenAtOwn(addresses, endpoint.port);
      if (const auto given = GivenAddress(); given && listeners.empty())
        listeners.push_back(Listen({*given, endpoint.port}));
      if (!listeners.empty()) return listeners;
      // The name of a restarted container keeps its old address for a while.
      if (std::exchange(tried, addresses).empty())
        Log(POLYDEV_LOG_WARN, describe_foreign(), "; waiting for the name to change");
    }
    if (deadline.Expired()) {
      Fail(POLYDEV_TIMED_OUT, "rank 0 could not listen on ", endpoint.ToString(), " within ",
           deadline.Describe(), ": ",
           addresses.empty() ? lookup.DescribeFailure() : describe_foreign());
    }
  }
}

Dialler::Dialler(Endpoint endpoint) : endpoint_(std::move(endpoint)) {
  if (!endpoint_.host.empty()) lookup_.emplace(endpoint_.host);
}

Descriptor Dialler::TryOnce(const Deadline& deadline) {
  if (!lookup_) return TryConnect(endpoint_, deadline);
  const std::vector<std::string>& addresses = lookup_->Poll();
  if (addresses.empty()) return {};
  return TryConnect({addresses[attempts_++ % addresses.size()], endpoint_.port}, deadline);
}

std::string Dialler::Describe() {
  const bool unresolved = lookup_ && lookup_->Poll().empty();
  return endpoint_.ToString() + (unresolved ? "; " + lookup_->DescribeFailure() : "");
}

}  // namespace polydev::core
