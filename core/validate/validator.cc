#include "core/validate/validator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "core/base/lazy.h"
#include "core/base/thread_state.h"
#include "core/validate/report.h"

namespace polydev::core {
namespace {

constinit PerProcess<Validator> validator;

std::string Describe(const void* space, uint64_t begin, uint64_t end) {
  return Concat(Count(end - begin, "byte"), " at ", FormatHex(begin), " of ",
                space != nullptr ? static_cast<const Device*>(space)->Label() : "the host");
}

std::string NameInRange(const char* operation) {
  return Quote(operation) + DescribeRange(ThisThread());
}

std::string Show(const std::string& operation, uint64_t number, const std::string& stream) {
  return Concat(operation, " (operation ", number, " on ", stream, ")");
}

std::string ShowNext(const char* operation, const StreamClocks::Track& track) {
  return Show(NameInRange(operation), track.operations + 1, *track.name);
}

// msync does no work with MS_ASYNC, but fails with ENOMEM if any page of the range is not mapped.
bool IsMapped(uint64_t begin, uint64_t end) {
  begin -= begin % static_cast<uint64_t>(getpagesize());
  return msync(reinterpret_cast<void*>(begin), end - begin, MS_ASYNC) == 0 || errno != ENOMEM;
}

}  // namespace

std::string StreamId::Name() const { return Concat("stream ", number, " of ", device->Label()); }

Validator& Validator::Get() { return validator.Get(); }

void Validator::Allocated(const Extent& extent) noexcept {
  try {
    const std::lock_guard guard(lock_);
    history_.Forget(extent);
    allocations_[{extent.space, extent.begin}] = extent.end;
  } catch (const std::bad_alloc&) {
    LogCurrentError("validating");
  }
}

void Validator::Freed(const Extent& extent) noexcept {
  try {
    const std::lock_guard guard(lock_);
    const auto allocation = allocations_.find({extent.space, extent.begin});
    if (allocation != allocations_.end() && allocation->second == extent.end)
      allocations_.erase(allocation);
    history_.Forget(extent);
  } catch (const std::bad_alloc&) {
    LogCurrentError("validating");
  }
}

Validator::Track& Validator::TrackOf(const StreamId& stream) {
  Track* track = clocks_.Find(stream.number);
  return track != nullptr ? *track : clocks_.Add(stream.number, stream.device, stream.Name());
}

bool Validator::CheckBounds(const Extent& extent, const Track& track, const char* operation) const {
  const auto refuse = [&](const std::string& why) {
    FailValidation(POLYDEV_INVALID_ARGUMENT, ShowNext(operation, track),
                   " is out of bounds: it uses ", Describe(extent.space, extent.begin, extent.end),
                   ", which ", why);
  };
  const auto [space, begin, end] = extent;
  if (auto above = allocations_.lower_bound({space, end}); above != allocations_.begin()) {
    const auto& [start, allocation_end] = *--above;
    if (start.first == space && begin < allocation_end) {
      if (begin >= start.second && end <= allocation_end) return true;
      refuse("lie only partly in the buffer of " + Describe(space, start.second, allocation_end));
    }
  }
  if (space == nullptr && !IsMapped(begin, end))
    refuse("are not all mapped. Were they freed, or is that a device's address?");
  return false;
}

std::string Validator::FindRace(const Track& track, const char* operation,
                                std::span<const Touch> touches) {
  for (const Touch& touch : touches) {
    const auto conflict = history_.FindConflict(touch, clocks_.ViewFrom(track));
    if (!conflict) continue;
    const MemoryUse& use = conflict->earlier;
    return Concat("a race: ", ShowNext(operation, track), touch.writes ? " writes " : " reads ",
                  Describe(touch.extent.space, use.begin, use.end), ", which ",
                  Show(use.operation->name, use.operation->number, *use.operation->stream),
                  conflict->earlier_writes ? " writes" : " reads",
                  ", with no event between them. Record an event after the earlier one, and wait "
                  "for it before the later");
  }
  return "";
}

void Validator::Check(const StreamId& stream, const char* operation, std::span<Touch> touches) {
  const std::lock_guard guard(lock_);
  const Track& track = TrackOf(stream);
  for (Touch& touch : touches)
    touch.owned = touch.owned || CheckBounds(touch.extent, track, operation);
  const std::string race = FindRace(track, operation, touches);
  if (!race.empty()) FailValidation(POLYDEV_INVALID_STATE, race);
}

void Validator::Remember(const StreamId& stream, const char* operation,
                         std::span<const Touch> touches) {
  std::string name = NameInRange(operation);
  const std::lock_guard guard(lock_);
  Track& track = TrackOf(stream);
  const std::string race = FindRace(track, operation, touches);
  if (!race.empty()) Log(POLYDEV_LOG_ERROR, "validation: ", race);
  clocks_.Advance(track);
  const auto queued = std::make_shared<const QueuedOperation>(
      QueuedOperation{track.clock.now(), track.operations, std::move(name), track.name});
  for (const Touch& touch : touches) history_.Add(touch, queued, clocks_.ViewFrom(track));
}

Precedence Validator::Snapshot(const StreamId& stream) {
  const std::lock_guard guard(lock_);
  return std::make_shared<const VectorClock>(TrackOf(stream).clock);
}

Precedence Validator::SnapshotAll(const Device* device) {
  const std::lock_guard guard(lock_);
  return clocks_.SnapshotAll(device);
}

void Validator::Wait(const StreamId& stream, const Precedence& work) {
  const std::lock_guard guard(lock_);
  clocks_.Wait(TrackOf(stream), work);
}

void Validator::SeenByHost(const Precedence& work) {
  const std::lock_guard guard(lock_);
  clocks_.SeenByHost(*work);
}

void Validator::PassedByCallback(const Precedence& work) {
  const std::lock_guard guard(lock_);
  clocks_.PassedByCallback(*work);
}

void Validator::Identify(const StreamId& stream, void* native, bool wrapped) {
  const std::lock_guard guard(lock_);
  if (wrapped && clocks_.JoinNative(stream.number, stream.device, native)) return;
  TrackOf(stream);
  clocks_.SetNative(stream.number, native, wrapped);
}

void Validator::Released(const StreamId& stream) noexcept {
  try {
    const std::lock_guard guard(lock_);
    clocks_.Release(stream.number);
  } catch (const std::bad_alloc&) {
    LogCurrentError("validating");
  }
}

}  // namespace polydev::core
