// Looking up a host's name without blocking.
#ifndef POLYDEV_CORE_COLLECTIVE_HOST_LOOKUP_H_
#define POLYDEV_CORE_COLLECTIVE_HOST_LOOKUP_H_

#include <atomic>
#include <memory>
#include <string>
#include <vector>
#include "core/base/wait.h"

namespace polydev::core {

// Follows the addresses of one host while a caller waits for it.
//
// A cluster's names may appear or change after the ranks have started, so the lookup is repeated.
// And getaddrinfo can block for many seconds with no way to stop it, so it runs on a thread that
// the caller can leave behind at its timeout or at Ctrl-C.
class HostLookup {
 public:
  // `host` is a name or a numeric address. Throws if it can be neither.
  explicit HostLookup(std::string host);

  // Returns the numeric addresses of the latest answer, or none so far. Call it in a polling loop.
  //
  // A name's IPv4 addresses hide its IPv6 ones, so that all ranks use the same family, and its
  // other addresses hide its loopback ones.
  const std::vector<std::string>& Poll();

  // Says why Poll has returned no address.
  std::string DescribeFailure() const;

 private:
  struct Answer {
    std::vector<std::string> addresses;
    std::string error = "no name server has answered";
  };
  struct Query {
    Answer answer;
    std::atomic<bool> done = false;
  };

  static Answer Ask(const std::string& host);
  void StartQuery();

  const std::string host_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point next_query_ = start_;
  std::shared_ptr<Query> query_;  // Shared with the thread that is running it, if any is.
  Answer latest_;
  bool warned_ = false;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_HOST_LOOKUP_H_
