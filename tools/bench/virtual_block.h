// The allocator's baseline: the Vulkan Memory Allocator's virtual block, behind a mutex.
#ifndef POLYDEV_TOOLS_BENCH_VIRTUAL_BLOCK_H_
#define POLYDEV_TOOLS_BENCH_VIRTUAL_BLOCK_H_

#include <cstddef>
#include <memory>
#include "tools/replay/trace.h"

namespace polydev::bench {

// The counterpart of replay::Player.
class VirtualBlockPlayer {
 public:
  explicit VirtualBlockPlayer(const replay::Trace& trace);
  ~VirtualBlockPlayer();

  void Play(size_t begin, size_t end);
  void ReleaseAll();
  static uint64_t DriverCalls() { return 0; }

 private:
  struct State;

  const replay::Trace& trace_;
  const std::unique_ptr<State> state_;
};

}  // namespace polydev::bench

#endif  // POLYDEV_TOOLS_BENCH_VIRTUAL_BLOCK_H_
