#include "core/graph/position.h"

#include <algorithm>
#include <utility>

namespace polydev::core {

Position Position::AtStartOf(size_t branch) {
  Position start;
  start.steps_.resize(branch + 1);
  start.steps_.back() = 1;
  return start;
}

std::vector<size_t> Position::LastNodes() const {
  std::vector<size_t> nodes(tails_.size());
  std::ranges::transform(tails_, nodes.begin(), &Tail::node);
  return nodes;
}

void Position::Pass(size_t branch, size_t node) {
  tails_.assign({{branch, ++steps_[branch], node}});
}

void Position::Merge(const Position& other) {
  const auto has = [](const Position& side, const Tail& tail) {
    const auto found = std::ranges::lower_bound(side.tails_, tail.branch, {}, &Tail::branch);
    return found != side.tails_.end() && found->node == tail.node;
  };
  // A tail that the other side has passed is implied by that side's own tails.
  std::vector<Tail> merged;
  for (const Tail& tail : tails_) {
    if (tail.step > other.StepsOf(tail.branch) || has(other, tail)) merged.push_back(tail);
  }
  const auto own = std::ssize(merged);
  for (const Tail& tail : other.tails_) {
    if (tail.step > StepsOf(tail.branch)) merged.push_back(tail);
  }
  std::ranges::inplace_merge(merged, merged.begin() + own, {}, &Tail::branch);
  steps_.resize(std::max(steps_.size(), other.steps_.size()));
  for (size_t branch = 0; branch < other.steps_.size(); ++branch)
    steps_[branch] = std::max(steps_[branch], other.steps_[branch]);
  tails_ = std::move(merged);
}

}  // namespace polydev::core
