// A graph's operations, in the order of their capture, and the edges between them.
#ifndef POLYDEV_CORE_GRAPH_NODES_H_
#define POLYDEV_CORE_GRAPH_NODES_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include "core/stream/queue/operation.h"

namespace polydev::core {

// Stores the operations one after another in chunks, so that an emulated replay reads memory in
// order. The edges serve only to draw the graph.
class Nodes {
 public:
  struct Node {
    uint64_t bytes;   // The size of the largest range that it uses.
    uint64_t stream;  // The number of the stream on which it was captured.
    size_t edges_end;
  };

  Nodes() = default;
  Nodes(const Nodes&) = delete;
  Nodes& operator=(const Nodes&) = delete;
  ~Nodes();

  // Takes the operation's contents, and returns the new node's number. `before` are the numbers of
  // the nodes that come right before it.
  size_t Add(Operation& operation, uint64_t bytes, uint64_t stream, std::span<const size_t> before);

  // In the order of their capture, which is an order in which they may run.
  std::span<Operation* const> operations() const { return operations_; }

  std::string ToDot() const;

 private:
  std::byte* MakeRoom(size_t size);

  std::vector<Operation*> operations_;
  std::vector<Node> nodes_;
  std::vector<size_t> edges_;  // For each node in turn, the nodes that come right before it.
  std::vector<std::unique_ptr<std::byte[]>> chunks_;
  std::span<std::byte> room_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_GRAPH_NODES_H_
