#include "core/validate/order.h"

#include <algorithm>

namespace polydev::core {
namespace {

// Whether nothing that is submitted from now on can race with it.
bool IsOver(const AccessHistory::Use& use) {
  return use.number <= use.track->seen_by_host ||
         (!use.owned && use.number <= use.track->passed_by_callback);
}

bool ComesAfter(const VectorClock& clock, const AccessHistory::Use& use) {
  const auto known = clock.find(use.track);
  return IsOver(use) || (known != clock.end() && use.number <= known->second);
}

}  // namespace

void Merge(VectorClock& clock, const VectorClock& other) {
  for (const auto& [track, count] : other) clock[track] = std::max(clock[track], count);
  std::erase_if(clock, [](const auto& entry) {
    const std::shared_ptr<Track> track = entry.first.lock();
    return !track || entry.second <= track->seen_by_host;
  });
}

std::optional<AccessHistory::Conflict> AccessHistory::FindConflict(const Touch& touch,
                                                                   const VectorClock& clock) const {
  const auto [space, begin, end] = touch.extent;
  auto segment = segments_.upper_bound({space, begin});
  if (segment != segments_.begin()) --segment;
  for (; segment != segments_.end() && segment->first < Key(space, end); ++segment) {
    if (segment->first.first != space || segment->second.end <= begin) continue;
    for (const Use& use : segment->second.uses) {
      if ((use.writes || touch.writes) && !ComesAfter(clock, use)) {
        return Conflict{use, std::max(begin, segment->first.second),
                        std::min(end, segment->second.end)};
      }
    }
  }
  return std::nullopt;
}

AccessHistory::Segments::iterator AccessHistory::SplitAt(const void* space, uint64_t address) {
  const auto next = segments_.lower_bound({space, address});
  if (next == segments_.begin()) return next;
  auto& [key, before] = *std::prev(next);
  if (key.first != space || before.end <= address) return next;
  const auto second_half = segments_.emplace_hint(next, Key(space, address), before);
  before.end = address;
  return second_half;
}

void AccessHistory::Forget(const Extent& extent) {
  const auto last = SplitAt(extent.space, extent.end);
  segments_.erase(SplitAt(extent.space, extent.begin), last);
}

void AccessHistory::Add(const Extent& extent, const Use& use) {
  if (segments_.size() >= prune_at_) Prune();
  // A write without a conflict comes after all earlier uses, and so can stand for them.
  if (use.writes) Forget(extent);
  const auto last = SplitAt(extent.space, extent.end);
  auto segment = SplitAt(extent.space, extent.begin);
  for (uint64_t at = extent.begin; at < extent.end; at = segment->second.end, ++segment) {
    const uint64_t gap_end = segment == last ? extent.end : segment->first.second;
    if (at < gap_end)
      segment = segments_.emplace_hint(segment, Key(extent.space, at), Segment{gap_end});
    std::erase_if(segment->second.uses, [&](const Use& old) {
      return IsOver(old) || (!old.writes && old.track == use.track);
    });
    segment->second.uses.push_back(use);
  }
}

void AccessHistory::Prune() {
  std::erase_if(segments_, [](const auto& segment) {
    return std::ranges::all_of(segment.second.uses, IsOver);
  });
  prune_at_ = std::max<size_t>(1024, 2 * segments_.size());
}

}  // namespace polydev::core
