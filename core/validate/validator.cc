#include "core/validate/validator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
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

std::string Show(const std::string& operation, uint64_t number, const Track& track) {
  return Concat(operation, " (operation ", number, " on ", track.name, ")");
}

std::string ShowNext(const char* operation, const Track& track) {
  return Show(NameInRange(operation), track.submitted + 1, track);
}

void Advance(const VectorClock& work, uint64_t Track::* count_of) {
  for (const auto& [weak_track, count] : work) {
    if (const std::shared_ptr<Track> track = weak_track.lock())
      (*track).*count_of = std::max((*track).*count_of, count);
  }
}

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

Validator::Timeline& Validator::TimelineOf(const StreamId& stream) {
  std::shared_ptr<Timeline>& timeline = streams_[stream.number];
  if (!timeline)
    timeline = std::make_shared<Timeline>(
        Timeline{stream.device, std::make_shared<Track>(Track{stream.Name()})});
  return *timeline;
}

bool Validator::CheckBounds(const Extent& extent, const Timeline& timeline,
                            const char* operation) const {
  const auto refuse = [&](const std::string& why) {
    FailValidation(POLYDEV_INVALID_ARGUMENT, ShowNext(operation, *timeline.track),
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

std::string Validator::FindRace(const Timeline& timeline, const char* operation,
                                std::span<const Touch> touches) const {
  for (const Touch& touch : touches) {
    const auto conflict = history_.FindConflict(touch, timeline.clock);
    if (!conflict) continue;
    const AccessHistory::Use& earlier = conflict->earlier;
    return Concat("a race: ", ShowNext(operation, *timeline.track),
                  touch.writes ? " writes " : " reads ",
                  Describe(touch.extent.space, conflict->begin, conflict->end), ", which ",
                  Show(*earlier.operation, earlier.number, *earlier.track),
                  earlier.writes ? " writes" : " reads",
                  ", with no event between them. Record an event after the earlier one, and wait "
                  "for it before the later");
  }
  return "";
}

void Validator::Check(const StreamId& stream, const char* operation, std::span<Touch> touches) {
  const std::lock_guard guard(lock_);
  const Timeline& timeline = TimelineOf(stream);
  for (Touch& touch : touches)
    touch.owned = touch.owned || CheckBounds(touch.extent, timeline, operation);
  const std::string race = FindRace(timeline, operation, touches);
  if (!race.empty()) FailValidation(POLYDEV_INVALID_STATE, race);
}

void Validator::Remember(const StreamId& stream, const char* operation,
                         std::span<const Touch> touches) {
  const auto name = std::make_shared<const std::string>(NameInRange(operation));
  const std::lock_guard guard(lock_);
  Timeline& timeline = TimelineOf(stream);
  const std::string race = FindRace(timeline, operation, touches);
  if (!race.empty()) Log(POLYDEV_LOG_ERROR, "validation: ", race);
  const uint64_t number = timeline.clock[timeline.track] = ++timeline.track->submitted;
  for (const Touch& touch : touches)
    history_.Add(touch.extent, {timeline.track, number, name, touch.writes, touch.owned});
}

Precedence Validator::Snapshot(const StreamId& stream) {
  const std::lock_guard guard(lock_);
  return std::make_shared<const VectorClock>(TimelineOf(stream).clock);
}

Precedence Validator::SnapshotAll(const Device* device) {
  const std::lock_guard guard(lock_);
  VectorClock all;
  for (const auto& [number, timeline] : streams_) {
    if (timeline && (device == nullptr || timeline->device == device)) Merge(all, timeline->clock);
  }
  for (const auto& [owner, clock] : released_) {
    if (device == nullptr || owner == device) Merge(all, clock);
  }
  return std::make_shared<const VectorClock>(std::move(all));
}

void Validator::Wait(const StreamId& stream, const Precedence& work) {
  const std::lock_guard guard(lock_);
  Merge(TimelineOf(stream).clock, *work);
}

void Validator::SeenByHost(const Precedence& work) {
  const std::lock_guard guard(lock_);
  Advance(*work, &Track::seen_by_host);
}

void Validator::PassedByCallback(const Precedence& work) {
  const std::lock_guard guard(lock_);
  Advance(*work, &Track::passed_by_callback);
}

void Validator::Identify(const StreamId& stream, void* native, bool wrapped) {
  const std::lock_guard guard(lock_);
  if (wrapped) {
    for (const auto& [number, timeline] : streams_) {
      if (timeline && timeline->device == stream.device && timeline->native == native) {
        streams_[stream.number] = timeline;
        return;
      }
    }
    // An earlier wrapper of it may be gone, with its work still queued.
    Merge(TimelineOf(stream).clock, released_wrappers_[stream.device]);
    TimelineOf(stream).wrapped = true;
  }
  TimelineOf(stream).native = native;
}

void Validator::Released(const StreamId& stream) noexcept {
  try {
    const std::lock_guard guard(lock_);
    const auto node = streams_.extract(stream.number);
    if (!node || !node.mapped()) return;
    Merge(released_[stream.device], node.mapped()->clock);
    if (node.mapped()->wrapped) Merge(released_wrappers_[stream.device], node.mapped()->clock);
  } catch (const std::bad_alloc&) {
    LogCurrentError("validating");
  }
}

}  // namespace polydev::core
