#include "core/graph/nodes.h"

#include <algorithm>
#include <new>
#include "core/base/text.h"

namespace polydev::core {
namespace {

// A name may hold any bytes, and Graphviz gives '\\' and '&' meanings of its own.
std::string Escape(std::string_view name) {
  const std::string quoted = Quote(name);
  std::string escaped;
  for (const char c : quoted.substr(1, quoted.size() - 2)) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c == '&' ? "&amp;" : std::string(1, c);
  }
  return escaped;
}

template <class Item>
void Reserve(std::vector<Item>& items, size_t more) {
  if (items.size() + more > items.capacity()) items.reserve(2 * items.size() + more);
}

}  // namespace

Nodes::~Nodes() {
  for (Operation* operation : operations_) std::destroy_at(operation);
}

std::byte* Nodes::MakeRoom(size_t size) {
  size = (size + 7) / 8 * 8;
  if (size > room_.size()) {
    // Small graphs stay small.
    const size_t chunk = std::max(size, size_t{1024} << std::min<size_t>(chunks_.size(), 6));
    room_ = {chunks_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(chunk)).get(), chunk};
  }
  return std::exchange(room_, room_.subspan(size)).data();
}

size_t Nodes::Add(Operation& operation, uint64_t bytes, uint64_t stream,
                  std::span<const size_t> before) {
  Reserve(operations_, 1);
  Reserve(nodes_, 1);
  Reserve(edges_, before.size());
  std::byte* storage = MakeRoom(operation.stored_size());
  operation.MoveTo(storage);
  operations_.push_back(std::launder(reinterpret_cast<Operation*>(storage)));
  edges_.insert(edges_.end(), before.begin(), before.end());
  nodes_.push_back({bytes, stream, edges_.size()});
  return nodes_.size() - 1;
}

std::string Nodes::ToDot() const {
  std::string text = "digraph polydev {\n  node [shape=box];\n";
  size_t edge = 0;
  for (size_t number = 0; number < nodes_.size(); ++number) {
    const Operation& operation = *operations_[number];
    const Node& node = nodes_[number];
    text += Concat("  n", number, " [label=\"", operation.is_kernel() ? "kernel " : "",
                   Escape(operation.name()), node.bytes != 0 ? "\\n" + FormatBytes(node.bytes) : "",
                   "\\nstream ", node.stream, "\"];\n");
    for (; edge < node.edges_end; ++edge)
      text += Concat("  n", edges_[edge], " -> n", number, ";\n");
  }
  return text + "}\n";
}

}  // namespace polydev::core
