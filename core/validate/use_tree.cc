#include "core/validate/use_tree.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

namespace polydev::core {
namespace {

constexpr size_t kMostWitnesses = 64;
// In a smaller tree, looking at every use costs less than finding the witnesses.
constexpr size_t kFewestToCache = 8;

auto SortKey(const MemoryUse& use) {
  return std::tuple(use.begin, use.end, use.operation->epoch.owner);
}

// A treap is balanced if its priorities look random. This is SplitMix64's mixing step.
uint64_t Scramble(uint64_t number) {
  number *= 0x9e3779b97f4a7c15;
  number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9;
  number = (number ^ number >> 27) * 0x94d049bb133111eb;
  return number ^ number >> 31;
}

void KeepLatestOfEachOwner(std::vector<Epoch>& epochs) {
  std::ranges::sort(epochs, [](Epoch a, Epoch b) {
    return a.owner != b.owner ? a.owner < b.owner : a.time > b.time;
  });
  epochs.erase(std::ranges::unique(epochs, {}, &Epoch::owner).begin(), epochs.end());
}

// Replaces the witnesses that `clock` covers by the clock's own epoch, which comes after them all.
void Condense(std::vector<Epoch>& witnesses, const VectorClock& clock) {
  if (std::erase_if(witnesses, [&](Epoch epoch) { return clock.Covers(epoch); }) != 0)
    witnesses.push_back(clock.now());
}

}  // namespace

struct UseTree::Node {
  using Tree = std::unique_ptr<Node>;
  enum Side : uint8_t { kLeft, kRight };
  enum class Cache : uint8_t { kOutdated, kValid, kTooManyWitnesses };

  MemoryUse use;
  uint64_t priority;  // No child's is higher.
  std::array<Tree, 2> children;
  uint64_t reach = use.end;  // The highest end of a use in this subtree.
  Cache cache = Cache::kOutdated;
  std::vector<Epoch> witnesses;
  // Condensed witnesses suit only some streams, and two streams that take turns would keep
  // replacing each other's. So such a node also lists epochs that each, alone, come after the whole
  // subtree.
  bool condensed = false;
  std::vector<Epoch> sole_witnesses;

  // Call this after any change in the subtree.
  void Changed() {
    cache = Cache::kOutdated;
    sole_witnesses.clear();
    reach = use.end;
    for (const Tree& child : children) {
      if (child) reach = std::max(reach, child->reach);
    }
  }

  const Epoch* SoleWitnessFor(const Viewpoint& view) const {
    const auto found =
        std::ranges::find_if(sole_witnesses, [&](Epoch epoch) { return view.Covers(epoch); });
    return found != sole_witnesses.end() ? &*found : nullptr;
  }

  bool WitnessesAreCoveredBy(const Viewpoint& view) const {
    return cache == Cache::kValid &&
           std::ranges::all_of(witnesses, [&](Epoch epoch) { return view.Covers(epoch); });
  }

  void UpdateWitnesses(const Viewpoint& view) {
    cache = Cache::kTooManyWitnesses;
    condensed = false;
    witnesses.clear();
    if (!view.IsOver(use)) witnesses.push_back(use.operation->epoch);
    for (const Tree& child : children) {
      if (!child) continue;
      if (child->cache == Cache::kOutdated) child->UpdateWitnesses(view);
      const Epoch* sole = child->SoleWitnessFor(view);
      if (sole != nullptr && !child->WitnessesAreCoveredBy(view)) {
        witnesses.push_back(*sole);
        condensed = true;
        continue;
      }
      if (child->cache != Cache::kValid) return;
      witnesses.insert(witnesses.end(), child->witnesses.begin(), child->witnesses.end());
      condensed |= child->condensed;
    }
    KeepLatestOfEachOwner(witnesses);
    if (witnesses.size() > kMostWitnesses) CondenseWitnesses(view);
    if (witnesses.size() > kMostWitnesses) return;
    cache = Cache::kValid;
    if (condensed && WitnessesAreCoveredBy(view) && SoleWitnessFor(view) == nullptr) {
      if (sole_witnesses.size() == kMostWitnesses) sole_witnesses.pop_back();
      sole_witnesses.push_back(view.stream.now());
    }
  }

  // A later witness serves fewer streams, so use the earliest that will do. What this stream has
  // waited for, other streams have often waited for too.
  void CondenseWitnesses(const Viewpoint& view) {
    condensed = true;
    std::erase_if(witnesses, [&](Epoch epoch) { return view.host.Covers(epoch); });
    for (const Precedence& awaited : view.last_awaited) Condense(witnesses, *awaited);
    if (witnesses.size() > kMostWitnesses) Condense(witnesses, view.stream);
  }

  static const MemoryUse* Find(Node* node, uint64_t begin, uint64_t end, const Viewpoint& view,
                               bool update) {
    if (node == nullptr || node->reach <= begin) return nullptr;
    if (node->WitnessesAreCoveredBy(view) || node->SoleWitnessFor(view) != nullptr) return nullptr;
    if (const MemoryUse* found = Find(node->children[kLeft].get(), begin, end, view, update))
      return found;
    if (const MemoryUse& use = node->use; use.begin < end) {
      if (begin < use.end && !view.stream.Covers(use.operation->epoch) && !view.IsOver(use))
        return &use;
      if (const MemoryUse* found = Find(node->children[kRight].get(), begin, end, view, update))
        return found;
    }
    if (update) node->UpdateWitnesses(view);
    return nullptr;
  }

  // Returns whether the tree has grown.
  static bool Insert(Tree& tree, MemoryUse&& use, uint64_t priority) {
    if (!tree) {
      tree = std::make_unique<Node>(Node{std::move(use), priority});
      return true;
    }
    const auto order = SortKey(use) <=> SortKey(tree->use);
    if (std::is_eq(order)) {
      if (use.operation->epoch.time >= tree->use.operation->epoch.time) tree->use = std::move(use);
      tree->Changed();
      return false;
    }
    const int side = std::is_lt(order) ? kLeft : kRight;
    const bool grown = Insert(tree->children[side], std::move(use), priority);
    if (tree->children[side]->priority > tree->priority) {  // Rotate the child up.
      Tree child = std::move(tree->children[side]);
      tree->children[side] = std::move(child->children[1 - side]);
      tree->Changed();
      child->children[1 - side] = std::move(tree);
      tree = std::move(child);
    }
    tree->Changed();
    return grown;
  }

  // Every use in `left` sorts before every use in `right`.
  static Tree Join(Tree left, Tree right) {
    if (!left) return right;
    if (!right) return left;
    if (left->priority > right->priority) {
      left->children[kRight] = Join(std::move(left->children[kRight]), std::move(right));
      left->Changed();
      return left;
    }
    right->children[kLeft] = Join(std::move(left), std::move(right->children[kLeft]));
    right->Changed();
    return right;
  }

  // Removes the uses that overlap [begin, end) and that `take` accepts. Returns their number.
  template <class Take>
  static size_t Remove(Tree& tree, uint64_t begin, uint64_t end, const Take& take) {
    if (!tree || tree->reach <= begin) return 0;
    size_t removed = Remove(tree->children[kLeft], begin, end, take);
    if (tree->use.begin < end) {
      removed += Remove(tree->children[kRight], begin, end, take);
      if (begin < tree->use.end && take(tree->use)) {
        tree = Join(std::move(tree->children[kLeft]), std::move(tree->children[kRight]));
        return removed + 1;
      }
    }
    if (removed != 0) tree->Changed();
    return removed;
  }
};

UseTree::UseTree() = default;
UseTree::~UseTree() = default;

const MemoryUse* UseTree::FindUnordered(uint64_t begin, uint64_t end, const Viewpoint& view) {
  return Node::Find(root_.get(), begin, end, view, size_ >= kFewestToCache);
}

void UseTree::Insert(MemoryUse use) {
  if (Node::Insert(root_, std::move(use), Scramble(++inserted_))) ++size_;
}

void UseTree::Erase(uint64_t begin, uint64_t end) { EraseBefore(nullptr, begin, end); }

// A stream that writes the same bytes again, as most do, keeps its node.
void UseTree::Overwrite(MemoryUse use) {
  EraseBefore(&use, use.begin, use.end);
  Insert(std::move(use));
}

void UseTree::EraseBefore(const MemoryUse* next, uint64_t begin, uint64_t end) {
  std::vector<MemoryUse> remnants;
  size_ -= Node::Remove(root_, begin, end, [&](const MemoryUse& use) {
    if (next != nullptr && SortKey(use) == SortKey(*next)) return false;
    if (use.begin < begin) remnants.push_back({use.begin, begin, use.owned, use.operation});
    if (end < use.end) remnants.push_back({end, use.end, use.owned, use.operation});
    return true;
  });
  for (MemoryUse& remnant : remnants) Insert(std::move(remnant));
}

void UseTree::EraseUsesThatAreOver(const Viewpoint& view) {
  size_ -=
      Node::Remove(root_, 0, UINT64_MAX, [&](const MemoryUse& use) { return view.IsOver(use); });
}

}  // namespace polydev::core
