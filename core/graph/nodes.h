// A graph's operations, in the order of their capture, and the edges between them.
#ifndef POLYDEV_CORE_GRAPH_NODES_H_
#define POLYDEV_CORE_GRAPH_NODES_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include "core/stream/operation.h"

namespace polydev::core {

class Nodes {
 public:
  struct Node {
    uint64_t bytes;   // Of the largest range that it uses.
    uint64_t stream;  // The number that messages and traces give the one on which it was captured.
    size_t edges_end;
  };

  Nodes() = default;
  Nodes(const Nodes&) = delete;
  Nodes& operator=(const Nodes&) = delete;
  ~Nodes();

  // Takes the operation's contents, and returns its number. `before` are earlier ones' numbers.
  size_t Add(Operation& operation, uint64_t bytes, uint64_t stream, std::span<const size_t> before);

  // That order is one in which they may run.
  std::span<Operation* const> operations() const { return operations_; }

  std::string ToDot() const;

 private:
  std::byte* MakeRoom(size_t size);

  std::vector<Operation*> operations_;
  std::vector<Node> nodes_;
  std::vector<size_t> edges_;  // For each node in turn, those that come right before it.
  std::vector<std::unique_ptr<std::byte[]>> chunks_;
  std::span<std::byte> room_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_GRAPH_NODES_H_
