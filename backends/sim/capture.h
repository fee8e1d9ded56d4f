// The simulated driver's graphs.
#ifndef POLYDEV_BACKENDS_SIM_CAPTURE_H_
#define POLYDEV_BACKENDS_SIM_CAPTURE_H_

#include <cstddef>
#include <functional>
#include <mutex>
#include <set>
#include <vector>

namespace polydev::backend::sim {

class Stream;

// Work, and what each piece must follow. Once its capture has ended it does not change.
class Capture {
 public:
  using Tails = std::set<size_t>;  // The pieces right before some point.

  void Join(Stream& stream);
  // Moves `tails` behind it. `work` may be null.
  void Add(std::function<void()> work, Tails& tails);

  // Returns its streams.
  std::vector<Stream*> End();
  bool ended();
  // Whether all of its work comes before that point.
  bool Precedes(const Tails& tails) const;

  // In an order that `seed` picks among those which the edges allow, so that a missing one shows.
  void Run(uint64_t seed) const;

 private:
  struct Node {
    std::function<void()> work;
    size_t predecessors;
    std::vector<size_t> successors;
  };

  std::mutex mutex_;
  std::vector<Node> nodes_;
  std::vector<Stream*> streams_;
};

}  // namespace polydev::backend::sim

#endif  // POLYDEV_BACKENDS_SIM_CAPTURE_H_
