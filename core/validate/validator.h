// The checks of POLYDEV_VALIDATE=1 on queued work. The checks of handles are in handles.h.
#ifndef POLYDEV_CORE_VALIDATE_VALIDATOR_H_
#define POLYDEV_CORE_VALIDATE_VALIDATOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "core/base/lock.h"
#include "core/device/device.h"
#include "core/validate/order.h"
#include "core/validate/stream_clocks.h"

namespace polydev::core {

// Names a stream to the validator and the tracer, which lie below the Stream class.
struct StreamId {
  uint64_t number;
  Device* device;

  // For messages: "stream 3 of sim:0".
  std::string Name() const;
};

// Finds operations that run out of bounds, and operations that race with another stream's work.
//
// The stream layer tells the validator of every allocation, operation, event and wait on the host.
// From those calls alone, the validator works out which operations are ordered (StreamClocks) and
// which bytes each of them uses (AccessHistory). It never calls a driver.
//
// Every function is thread-safe. They share one lock, under which no other lock is taken.
class Validator {
 public:
  // A forked child gets a new validator, since the work that its parent queued is not its own.
  static Validator& Get();

  // Notes a buffer that Polydev has allocated. A raw pointer into it must stay inside it.
  void Allocated(const Extent& extent) noexcept;
  // Call this for any memory that Polydev stops holding, before its addresses can be reused.
  void Freed(const Extent& extent) noexcept;

  // Call this before queueing an operation. Throws if a range is out of bounds or races with
  // earlier work. Sets `owned` for the raw pointers that turn out to lie in Polydev's memory.
  void Check(const StreamId& stream, const char* operation, std::span<Touch> touches);
  // Call this once the operation is queued. If another thread has queued a racing operation since
  // Check, it is too late to refuse either, so the race is only logged.
  void Remember(const StreamId& stream, const char* operation, std::span<const Touch> touches);

  // The work that comes before the stream's next operation.
  Precedence Snapshot(const StreamId& stream);
  // The work so far on all streams of `device` or, if that is null, on all streams.
  Precedence SnapshotAll(const Device* device);

  // The stream's later operations come after `work`.
  void Wait(const StreamId& stream, const Precedence& work);
  // The host has seen `work` end, so every later operation comes after it.
  void SeenByHost(const Precedence& work);
  // A callback that comes after `work` is about to run, and may free memory that `work` used.
  void PassedByCallback(const Precedence& work);

  // Notes the stream's native handle. Streams with the same handle count as one stream. `wrapped`
  // means that the stream has just been made from that handle.
  void Identify(const StreamId& stream, void* native, bool wrapped);
  void Released(const StreamId& stream) noexcept;

 private:
  using Track = StreamClocks::Track;

  // These three need `lock_` held.
  Track& TrackOf(const StreamId& stream);
  // Throws if `extent` is out of bounds. Returns whether it lies in one of Polydev's allocations.
  bool CheckBounds(const Extent& extent, const Track& track, const char* operation) const;
  // Returns the description of a race, or "" if there is none.
  std::string FindRace(const Track& track, const char* operation, std::span<const Touch> touches);

  Lock lock_;  // Guards all members.
  StreamClocks clocks_;
  AccessHistory history_;
  std::map<std::pair<const void*, uint64_t>, uint64_t> allocations_;  // (space, begin) to end.
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_VALIDATOR_H_
