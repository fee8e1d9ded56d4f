#include "core/graph/inputs.h"

#include <polydev/kernel.h>

#include <algorithm>
#include <iterator>

namespace polydev::core {

void Inputs::NoteAllocation(const MemoryRange& range, size_t next_node) {
  uint64_t begin = range.address;
  uint64_t end = range.address + range.size;
  bool reused = false;
  for (auto next = used_.lower_bound(end);
       next != used_.begin() && std::prev(next)->second > begin;) {
    const auto overlapping = std::prev(next);
    begin = std::min(begin, overlapping->first);
    end = std::max(end, overlapping->second);
    next = used_.erase(overlapping);
    reused = true;
  }
  used_.emplace(begin, end);
  if (reused && next_node != 0) endangered_.emplace(range.resource, Input{range, next_node});
}

void Inputs::NoteAccesses(std::span<const Access> accesses) {
  if (endangered_.empty()) return;
  // Reads come first, since one operation may name a buffer twice.
  for (const bool writing : {false, true}) {
    for (const auto& [range, mode] : accesses) {
      const auto found = endangered_.find(range.resource);
      if (found == endangered_.end()) continue;
      Input& input = found->second;
      const bool reads = (mode & POLYDEV_ARG_READ) != 0;
      if (reads == writing) continue;
      if (input.first_mode == 0) input.first_mode = mode;
      input.read |= reads;
      if (!input.read && range.size == input.range.size) endangered_.erase(found);
    }
  }
}

std::vector<Inputs::Input> Inputs::Endangered() const {
  std::vector<Input> inputs;
  inputs.reserve(endangered_.size());
  for (const auto& [buffer, input] : endangered_) inputs.push_back(input);
  std::ranges::sort(inputs, {}, &Input::first_node);
  return inputs;
}

}  // namespace polydev::core
