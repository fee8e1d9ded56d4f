#include "core/validate/stream_clocks.h"

#include <algorithm>

namespace polydev::core {

VectorClock StreamClocks::NewClock() {
  if (reusable_.empty() && released_.size() >= sweep_at_) {
    const auto ended = std::ranges::partition(
        released_, [&](const VectorClock& clock) { return !host_.Covers(clock.now()); });
    reusable_.assign(ended.begin(), ended.end());
    released_.erase(ended.begin(), ended.end());
    sweep_at_ = 2 * released_.size() + 1;
  }
  if (reusable_.empty()) return VectorClock(owners_++);
  // The clock keeps what it knows. That hides no race, since the host knows all of it too.
  VectorClock clock = std::move(reusable_.back());
  reusable_.pop_back();
  return clock;
}

VectorClock& StreamClocks::ClockOf(ClockByDevice& clocks, const Device* device) {
  const auto found = clocks.find(device);
  return (found != clocks.end() ? found : clocks.emplace(device, NewClock()).first)->second;
}

StreamClocks::Track* StreamClocks::Find(uint64_t stream) {
  const auto found = tracks_.find(stream);
  return found != tracks_.end() ? found->second.get() : nullptr;
}

StreamClocks::Track& StreamClocks::Add(uint64_t stream, const Device* device, std::string name) {
  Track track = {device, std::make_shared<const std::string>(std::move(name)), NewClock()};
  return *tracks_.emplace(stream, std::make_shared<Track>(std::move(track))).first->second;
}

bool StreamClocks::JoinNative(uint64_t stream, const Device* device, void* native) {
  const auto found = tracks_by_native_.find({device, native});
  std::shared_ptr<Track> track = found != tracks_by_native_.end() ? found->second.lock() : nullptr;
  return track && tracks_.emplace(stream, std::move(track)).second;
}

void StreamClocks::SetNative(uint64_t stream, void* native, bool wrapped) {
  const std::shared_ptr<Track>& track = tracks_.at(stream);
  track->native = native;
  tracks_by_native_[{track->device, native}] = track;
  if (!wrapped) return;
  // An earlier wrapper of the same native stream may be gone, with its work still queued.
  track->wrapped = true;
  Wait(*track, std::make_shared<const VectorClock>(ClockOf(released_wrappers_, track->device)));
}

void StreamClocks::Release(uint64_t stream) {
  const auto entry = tracks_.extract(stream);
  if (!entry || entry.mapped().use_count() > 1) return;  // Another stream goes on with the track.
  Track& track = *entry.mapped();
  if (changed_.erase(&track) != 0) AddToTotals(track);
  if (track.wrapped) ClockOf(released_wrappers_, track.device).Merge(track.clock);
  const auto native = tracks_by_native_.find({track.device, track.native});
  if (native != tracks_by_native_.end() && native->second.lock() == entry.mapped())
    tracks_by_native_.erase(native);
  released_.push_back(std::move(track.clock));
}

void StreamClocks::Advance(Track& track) {
  changed_.insert(&track);
  track.clock.Tick();
  ++track.operations;
}

void StreamClocks::Wait(Track& track, const Precedence& work) {
  if (track.clock.Covers(work->now())) return;
  changed_.insert(&track);
  track.clock.Merge(*work);
  constexpr size_t kMostRemembered = 8;
  if (track.last_awaited.size() == kMostRemembered)
    track.last_awaited.erase(track.last_awaited.begin());
  track.last_awaited.push_back(work);
}

void StreamClocks::AddToTotals(const Track& track) {
  ClockOf(totals_, track.device).Merge(track.clock);
  ClockOf(totals_, nullptr).Merge(track.clock);
}

Precedence StreamClocks::SnapshotAll(const Device* device) {
  for (const Track* track : changed_) AddToTotals(*track);
  changed_.clear();
  return std::make_shared<const VectorClock>(ClockOf(totals_, device));
}

}  // namespace polydev::core
