// Closing Gloo's connections in a forked child, so that the peers see the end of its parent.
#ifndef POLYDEV_BACKENDS_GLOO_FORKS_H_
#define POLYDEV_BACKENDS_GLOO_FORKS_H_

#include <set>
#include <string>

namespace polydev::backend::gloo {

// Gloo does not tell its descriptors, so they are known by their own ends' addresses.
class ClosedInChildren {
 public:
  // Each is as gloo::transport::Address::str gives it.
  explicit ClosedInChildren(const std::set<std::string>& addresses);
  ClosedInChildren(const ClosedInChildren&) = delete;
  ClosedInChildren& operator=(const ClosedInChildren&) = delete;
  ~ClosedInChildren();
};

}  // namespace polydev::backend::gloo

#endif  // POLYDEV_BACKENDS_GLOO_FORKS_H_
