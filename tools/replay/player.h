// Running a trace through a device's allocator.
#ifndef POLYDEV_TOOLS_REPLAY_PLAYER_H_
#define POLYDEV_TOOLS_REPLAY_PLAYER_H_

#include <cstdint>
#include <polydev/polydev.hpp>
#include <span>
#include <vector>
#include "tools/replay/trace.h"

namespace polydev::replay {

// Holds a trace's streams and its live buffers.
class Player {
 public:
  Player(const Trace& trace, Device device);
  Player(const Player&) = delete;
  Player& operator=(const Player&) = delete;
  ~Player() { ReleaseAll(); }

  // Runs the steps from `begin` up to `end`. An error names the step's line.
  void Play(size_t begin, size_t end);
  void ReleaseAll();

  const std::vector<Stream>& streams() const { return streams_; }

 private:
  const Trace& trace_;
  const polydev_api& api_ = Api();
  std::vector<Stream> streams_;
  std::vector<polydev_buffer*> live_;
};

struct Result {
  uint64_t peak_reserved;
  double ns_per_event;
  double page_ops_last_half;  // Page and segment operations, for each 1,000 allocations.
};

// With a `lag`, the device's streams stay that many events behind the host.
Result Replay(const Trace& trace, Device device, uint64_t lag);

}  // namespace polydev::replay

#endif  // POLYDEV_TOOLS_REPLAY_PLAYER_H_
