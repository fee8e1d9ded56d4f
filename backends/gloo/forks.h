// Closing Gloo's connections in a forked child, so that the peers see the end of its parent.
#ifndef POLYDEV_BACKENDS_GLOO_FORKS_H_
#define POLYDEV_BACKENDS_GLOO_FORKS_H_

#include <set>
#include <string>

namespace polydev::backend::gloo {

// While an object of this class lives, forked children close the sockets that it was given. Gloo
// does not reveal its descriptors, so the sockets are found by their local addresses.
class ClosedInChildren {
 public:
  // The addresses are in the form of gloo::transport::Address::str.
  explicit ClosedInChildren(const std::set<std::string>& addresses);
  ClosedInChildren(const ClosedInChildren&) = delete;
  ClosedInChildren& operator=(const ClosedInChildren&) = delete;
  ~ClosedInChildren();
};

}  // namespace polydev::backend::gloo

#endif  // POLYDEV_BACKENDS_GLOO_FORKS_H_
