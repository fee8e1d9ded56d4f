// The memory of one graph, or of all graphs that were captured with the same pool id.
//
// Graphs that share a pool may keep their scratch at the same addresses, so their replays must not
// overlap. The pool's sequencer makes those replays take turns.
#ifndef POLYDEV_CORE_GRAPH_SHARED_POOL_H_
#define POLYDEV_CORE_GRAPH_SHARED_POOL_H_

#include <memory>

#include "core/memory/allocation.h"
#include "core/stream/sequencer.h"

namespace polydev::core {

class SharedPool {
 public:
  // Returns the device's pool with that id. The id 0 always gives a new pool.
  static std::shared_ptr<SharedPool> Of(Device& device, uint64_t id);

  explicit SharedPool(Device& device) : memory_(MakeRef<Pool>(device)) {}

  const Pool& memory() const { return *memory_; }
  Sequencer& sequencer() { return sequencer_; }

 private:
  const Ref<Pool> memory_;
  Sequencer sequencer_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_GRAPH_SHARED_POOL_H_
