#include "core/validate/vector_clock.h"

#include <algorithm>
#include <array>

namespace polydev::core {

// An owner's path is its number plus one. From the root, each of the path's bits picks a child,
// lowest bit first, until only the leading 1 is left. So n owners make a tree of depth log2(n).
struct VectorClock::Node {
  uint64_t time;
  Epoch made;
  std::array<Tree, 2> children;
};

bool VectorClock::Covers(Epoch epoch) const {
  if (epoch.owner == now_.owner) return epoch.time <= now_.time;
  const Node* node = others_.get();
  for (uint32_t path = epoch.owner + 1; node != nullptr && path != 1; path /= 2)
    node = node->children[path % 2].get();
  return epoch.time <= (node != nullptr ? node->time : 0);
}

void VectorClock::Merge(const VectorClock& other) {
  if (Covers(other.now_)) return;
  const Epoch next = {now_.owner, now_.time + 1};
  const Tree both = Union(others_, other.others_, other, next);
  others_ = Raise(both, other.now_.owner + 1, other.now_.time, next);
  now_ = next;
}

VectorClock::Tree VectorClock::Union(const Tree& mine, const Tree& theirs, const VectorClock& other,
                                     Epoch made) const {
  if (!mine) return theirs;
  if (!theirs || mine == theirs || Covers(theirs->made)) return mine;
  if (other.Covers(mine->made)) return theirs;
  Node node = {std::max(mine->time, theirs->time), made};
  for (const int side : {0, 1})
    node.children[side] = Union(mine->children[side], theirs->children[side], other, made);
  return std::make_shared<const Node>(std::move(node));
}

// Returns a tree that is like `tree`, but has `time` at the end of `path`.
VectorClock::Tree VectorClock::Raise(const Tree& tree, uint32_t path, uint64_t time, Epoch made) {
  Node node = tree ? *tree : Node{};
  node.made = made;
  if (path == 1) {
    node.time = time;
  } else {
    node.children[path % 2] = Raise(node.children[path % 2], path / 2, time, made);
  }
  return std::make_shared<const Node>(std::move(node));
}

}  // namespace polydev::core
