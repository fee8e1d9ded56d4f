// Reading allocation traces. docs/memory.md describes the format.
#ifndef POLYDEV_TOOLS_REPLAY_TRACE_H_
#define POLYDEV_TOOLS_REPLAY_TRACE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace polydev::replay {

struct Step {
  uint64_t bytes;   // Of the allocation, also in the step that frees it.
  uint32_t slot;    // In place of the id: below Trace::slots, and reused after the free.
  uint16_t stream;  // Below Trace::streams.
  bool allocates;
};

struct Trace {
  std::vector<Step> steps;
  std::vector<uint64_t> lines;  // Each step's.
  uint32_t slots = 0;
  uint16_t streams = 1;
  uint64_t peak_live = 0;
};

// Both throw polydev::Error, with the line's number if a line is at fault. `name` is for messages.
Trace ParseTrace(std::string_view text, const std::string& name);
// "-" is standard input.
Trace ReadTrace(const std::string& path);

}  // namespace polydev::replay

#endif  // POLYDEV_TOOLS_REPLAY_TRACE_H_
