#include "core/validate/order.h"

#include <algorithm>
#include <utility>

namespace polydev::core {

std::optional<AccessHistory::Conflict> AccessHistory::FindConflict(const Touch& touch,
                                                                   const Viewpoint& view) {
  const auto [where, begin, end] = touch.extent;
  Space& space = spaces_[where];
  const MemoryUse* write = space.writes.FindUnordered(begin, end, view);
  const MemoryUse* use =
      write == nullptr && touch.writes ? space.reads.FindUnordered(begin, end, view) : write;
  if (use == nullptr) return std::nullopt;
  return Conflict{
      {std::max(begin, use->begin), std::min(end, use->end), use->owned, use->operation},
      write != nullptr};
}

void AccessHistory::Add(const Touch& touch, std::shared_ptr<const QueuedOperation> operation,
                        const Viewpoint& view) {
  const auto [where, begin, end] = touch.extent;
  Space& space = spaces_[where];
  if (space.writes.size() + space.reads.size() >= space.prune_at) {
    space.writes.EraseUsesThatAreOver(view);
    space.reads.EraseUsesThatAreOver(view);
    space.prune_at = std::max(kFewestToPrune, 2 * (space.writes.size() + space.reads.size()));
  }
  // A write comes after all earlier uses of its bytes, so whatever follows it follows them too. The
  // earlier reads are left in place: cutting each of them would cost more than skipping them does.
  MemoryUse use = {begin, end, touch.owned, std::move(operation)};
  if (touch.writes) {
    space.writes.Overwrite(std::move(use));
  } else {
    space.reads.Insert(std::move(use));
  }
}

void AccessHistory::Forget(const Extent& extent) {
  Space& space = spaces_[extent.space];
  space.writes.Erase(extent.begin, extent.end);
  space.reads.Erase(extent.begin, extent.end);
}

}  // namespace polydev::core
