// Finds the buffers of a capture whose contents a replay would spoil before it has read them.
//
// Within a graph, a new buffer may get the memory of scratch that was released earlier in the
// capture. That is right for a buffer that the graph writes first. But the program may keep the
// buffer and fill it between replays, and then the earlier scratch overwrites that input. Its
// address is fixed before anyone can know. So each replay copies such a buffer aside when it
// begins, and back at the point where the buffer was allocated.
#ifndef POLYDEV_CORE_GRAPH_INPUTS_H_
#define POLYDEV_CORE_GRAPH_INPUTS_H_

#include <cstddef>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/stream/queue/operation.h"

namespace polydev::core {

// Its capture's lock guards it.
class Inputs {
 public:
  struct Input {
    MemoryRange range;
    size_t first_node;        // The first node that was captured after its allocation.
    uint32_t first_mode = 0;  // How a node first used it, as a POLYDEV_ARG_*.
    bool read = false;        // Whether any node has read it.
  };

  void NoteAllocation(const MemoryRange& range, size_t next_node);
  void NoteAccesses(std::span<const Access> accesses);
  void NoteRelease(const Resource& buffer) noexcept { endangered_.erase(&buffer); }

  // The live buffers that lie in reused memory and that the graph does not overwrite first, in the
  // order of their allocation.
  std::vector<Input> Endangered() const;

 private:
  std::map<uint64_t, uint64_t> used_;  // The memory handed out so far, as disjoint (begin, end).
  std::unordered_map<const Resource*, Input> endangered_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_GRAPH_INPUTS_H_
