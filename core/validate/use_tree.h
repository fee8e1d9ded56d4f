// The validator's index of past uses of memory.
#ifndef POLYDEV_CORE_VALIDATE_USE_TREE_H_
#define POLYDEV_CORE_VALIDATE_USE_TREE_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/validate/vector_clock.h"

namespace polydev::core {

// An operation that has been queued, with what a report says about it.
struct QueuedOperation {
  Epoch epoch;
  uint64_t number;  // Counts the operations of its stream that touch memory, from 1.
  std::string name;
  std::shared_ptr<const std::string> stream;
};

// One operation's use of the bytes [begin, end).
struct MemoryUse {
  uint64_t begin;
  uint64_t end;
  bool owned;  // The memory is Polydev's, so the validator is told when it is freed.
  std::shared_ptr<const QueuedOperation> operation;
};

// Everything that is known to come before a stream's next operation.
struct Viewpoint {
  const VectorClock& stream;
  std::span<const Precedence> last_awaited;  // What the stream has waited for most recently.
  const VectorClock& host;                   // The work that the host has seen end.
  const VectorClock& callbacks;              // The work that ended before some callback ran.

  bool Covers(Epoch epoch) const { return stream.Covers(epoch) || host.Covers(epoch); }

  // Whether no later operation, on any stream, can race with `use`. A callback may have freed
  // memory that is not Polydev's, and the same addresses may be a new allocation by now.
  bool IsOver(const MemoryUse& use) const {
    return host.Covers(use.operation->epoch) ||
           (!use.owned && callbacks.Covers(use.operation->epoch));
  }
};

// A set of uses in one address space, which may overlap. It answers one question: does a range
// hold a use that a given stream is not ordered after?
//
// A range may hold very many uses, as when a cache that was written row by row is read whole, so
// the search must not look at each. The uses lie in an interval tree (a treap, sorted by address).
// Each node caches a few witnesses: epochs that together come after every use in its subtree. A
// stream that covers the witnesses skips the subtree, and a change spoils only one path's caches.
class UseTree {
 public:
  UseTree();
  ~UseTree();

  size_t size() const { return size_; }

  // Returns the first use, by address, that overlaps [begin, end) and does not come before `view`.
  // Returns null if there is none. The pointer is valid until the tree changes.
  const MemoryUse* FindUnordered(uint64_t begin, uint64_t end, const Viewpoint& view);

  // Of two uses of exactly the same bytes by one stream, only the later is kept.
  void Insert(MemoryUse use);

  // Forgets the bytes [begin, end). A use that extends beyond them keeps its other bytes.
  void Erase(uint64_t begin, uint64_t end);

  // Erases the bytes of `use`, and inserts it.
  void Overwrite(MemoryUse use);

  void EraseUsesThatAreOver(const Viewpoint& view);

 private:
  struct Node;

  // Like Erase, but leaves alone a use that inserting `next` would replace. `next` may be null.
  void EraseBefore(const MemoryUse* next, uint64_t begin, uint64_t end);

  std::unique_ptr<Node> root_;
  size_t size_ = 0;
  uint64_t inserted_ = 0;  // Seeds the nodes' priorities.
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_USE_TREE_H_
