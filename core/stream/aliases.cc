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

void Aliases::Add(Stream& stream, void* native) {
  natives_.emplace(&stream, native);
  streams_[native].insert(&stream);
}

void Aliases::Remove(Stream& stream) noexcept {
  const auto native = natives_.extract(&stream);
  const auto found = native ? streams_.find(native.mapped()) : streams_.end();
  if (found == streams_.end()) return;
  found->second.erase(&stream);
  if (found->second.empty()) streams_.erase(found);
}

std::vector<Stream*> Aliases::With(Stream& stream) const {
  const auto found = natives_.find(&stream);
  if (found == natives_.end()) return {&stream};
  const std::set<Stream*>& streams = streams_.at(found->second);
  return {streams.begin(), streams.end()};
}

Stream* Aliases::AnyOtherWith(Stream& stream) const {
  for (Stream* other : streams_.at(natives_.at(&stream))) {
    if (other != &stream) return other;
  }
  return nullptr;
}

}  // namespace polydev::core
