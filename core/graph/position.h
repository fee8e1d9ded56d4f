// A point in a capture, from which the edges of the next node follow.
#ifndef POLYDEV_CORE_GRAPH_POSITION_H_
#define POLYDEV_CORE_GRAPH_POSITION_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace polydev::core {

// Each stream of a capture is a branch, whose steps are counted: joining the capture is its first,
// and each of its nodes is another. A position says how many steps of each branch come before it.
class Position {
 public:
  // A new branch's position.
  static Position AtStartOf(size_t branch);

  uint64_t StepsOf(size_t branch) const { return branch < steps_.size() ? steps_[branch] : 0; }
  // The nodes that come right before this position.
  std::vector<size_t> LastNodes() const;

  // Moves behind a node that has been added to the branch.
  void Pass(size_t branch, size_t node);
  // Moves behind `other` too, as a wait does.
  void Merge(const Position& other);

 private:
  struct Tail {
    size_t branch;
    uint64_t step;
    size_t node;
  };

  std::vector<uint64_t> steps_;
  std::vector<Tail> tails_;  // At most one for each branch, sorted by branch.
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_GRAPH_POSITION_H_
