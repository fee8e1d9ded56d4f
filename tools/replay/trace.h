// Reading allocation traces. docs/memory.md describes the format.
#ifndef POLYDEV_TOOLS_REPLAY_TRACE_H_
#define POLYDEV_TOOLS_REPLAY_TRACE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace polydev::replay {

// One event of a trace: an allocation or a free.
struct Step {
  uint64_t bytes;   // The allocation's size, in the step that frees it too.
  uint32_t slot;    // Stands for the id. It is below Trace::slots, and reused after the free.
  uint16_t stream;  // Below Trace::streams.
  bool allocates;
};

// A checked trace: each free matches an allocation that is live at that point.
struct Trace {
  std::vector<Step> steps;
  std::vector<uint32_t> lines;  // Each step's line number, for messages.
  uint32_t slots = 0;
  uint16_t streams = 1;
  uint64_t peak_live = 0;  // The most bytes that are allocated at once.
};

// Both throw polydev::Error, with the line's number if a line is at fault. `name` is for messages.
Trace ParseTrace(std::string_view text, const std::string& name);
// The path "-" means standard input.
Trace ReadTrace(const std::string& path);

}  // namespace polydev::replay

#endif  // POLYDEV_TOOLS_REPLAY_TRACE_H_
