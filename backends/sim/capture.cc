#include "backends/sim/capture.h"

#include <algorithm>
#include <random>
#include <utility>

namespace polydev::backend::sim {

void Capture::Join(Stream& stream) {
  const std::lock_guard guard(mutex_);
  streams_.push_back(&stream);
}

void Capture::Add(std::function<void()> work, Tails& tails) {
  const std::lock_guard guard(mutex_);
  for (const size_t tail : tails) nodes_[tail].successors.push_back(nodes_.size());
  nodes_.push_back({std::move(work), tails.size()});
  tails = {nodes_.size() - 1};
}

std::vector<Stream*> Capture::End() {
  const std::lock_guard guard(mutex_);
  return std::exchange(streams_, {});
}

bool Capture::ended() {
  const std::lock_guard guard(mutex_);
  return streams_.empty();
}

bool Capture::Precedes(const Tails& tails) const {
  std::vector<bool> precedes(nodes_.size());
  for (size_t node = nodes_.size(); node-- > 0;) {
    precedes[node] = tails.contains(node) ||
                     std::ranges::any_of(nodes_[node].successors,
                                         [&](size_t next) -> bool { return precedes[next]; });
    if (!precedes[node] && nodes_[node].work) return false;
  }
  return true;
}

void Capture::Run(uint64_t seed) const {
  std::mt19937_64 random(seed);
  std::vector<size_t> passed(nodes_.size());
  std::vector<size_t> ready;
  for (size_t node = 0; node < nodes_.size(); ++node) {
    if (nodes_[node].predecessors == 0) ready.push_back(node);
  }
  while (!ready.empty()) {
    std::swap(ready[random() % ready.size()], ready.back());
    const Node& node = nodes_[ready.back()];
    ready.pop_back();
    if (node.work) node.work();
    for (const size_t next : node.successors) {
      if (++passed[next] == nodes_[next].predecessors) ready.push_back(next);
    }
  }
}

}  // namespace polydev::backend::sim
