// What the validator knows about the order of work.
#ifndef POLYDEV_CORE_VALIDATE_STREAM_CLOCKS_H_
#define POLYDEV_CORE_VALIDATE_STREAM_CLOCKS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/validate/use_tree.h"
#include "core/validate/vector_clock.h"

namespace polydev::core {

class Device;

// The vector clocks of all streams, of the host, and of each device as a whole. No function here
// walks all streams, so a call costs about the same however many streams a program has.
//
// Not thread-safe. The Validator calls it under its lock.
class StreamClocks {
 public:
  // One sequence of operations: a stream, or several streams that share one native stream.
  struct Track {
    const Device* device;
    std::shared_ptr<const std::string> name;
    VectorClock clock;
    std::vector<Precedence> last_awaited;  // Only the latest few.
    uint64_t operations = 0;               // Those that touch memory.
    void* native = nullptr;
    bool wrapped = false;
  };

  // Streams are known by their numbers. Find returns null until Add or JoinNative has made a track.
  Track* Find(uint64_t stream);
  Track& Add(uint64_t stream, const Device* device, std::string name);

  // Gives `stream` the track of `native`, if a live stream has that native stream already.
  bool JoinNative(uint64_t stream, const Device* device, void* native);
  // Notes the track's native stream. `wrapped` means that the program made it, and not Polydev.
  void SetNative(uint64_t stream, void* native, bool wrapped);

  void Release(uint64_t stream);

  Viewpoint ViewFrom(const Track& track) const {
    return {track.clock, track.last_awaited, host_, callbacks_};
  }

  // Counts one more operation on the track.
  void Advance(Track& track);
  void Wait(Track& track, const Precedence& work);

  // All work so far on the streams of `device`, released ones included. Null means every device.
  Precedence SnapshotAll(const Device* device);

  void SeenByHost(const VectorClock& work) { host_.Merge(work); }
  void PassedByCallback(const VectorClock& work) { callbacks_.Merge(work); }

 private:
  using ClockByDevice = std::map<const Device*, VectorClock>;

  VectorClock NewClock();
  VectorClock& ClockOf(ClockByDevice& clocks, const Device* device);
  void AddToTotals(const Track& track);

  uint32_t owners_ = 0;  // How many clocks have been made.
  VectorClock host_{owners_++};
  VectorClock callbacks_{owners_++};

  std::map<uint64_t, std::shared_ptr<Track>> tracks_;
  std::map<std::pair<const Device*, void*>, std::weak_ptr<Track>> tracks_by_native_;

  // The work of each device and, under null, of all devices. `changed_` holds the tracks that have
  // news for these totals.
  ClockByDevice totals_;
  std::set<const Track*> changed_;
  ClockByDevice released_wrappers_;

  // A released track's clock is reused once the host has seen all its work end, so that the clocks
  // do not grow in a program that keeps making and releasing streams.
  std::vector<VectorClock> released_;
  std::vector<VectorClock> reusable_;
  size_t sweep_at_ = 1;  // The size of `released_` at which to look for reusable clocks.
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_STREAM_CLOCKS_H_
