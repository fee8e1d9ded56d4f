#include "core/stream/aliases.h"

#include "core/base/lazy.h"

namespace polydev::core {
namespace {

struct Slot : PerProcess<Aliases> {
  explicit Slot(Device& /*device*/) {}
};

constinit PerDevice<Slot> slots;

}  // namespace

Aliases& Aliases::Of(Device& device) { return slots.Get(device).Get(); }

void Aliases::Add(Stream& stream, void* native) { natives_.emplace(&stream, native); }

void Aliases::Remove(Stream& stream) noexcept { natives_.erase(&stream); }

std::vector<Stream*> Aliases::With(Stream& stream) const {
  const auto found = natives_.find(&stream);
  if (found == natives_.end()) return {&stream};
  std::vector<Stream*> streams;
  for (const auto& [other, native] : natives_) {
    if (native == found->second) streams.push_back(other);
  }
  return streams;
}

}  // namespace polydev::core
