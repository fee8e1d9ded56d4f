// What POLYDEV_VALIDATE knows of streams and memory, behind one lock.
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

namespace polydev::core {

// The work that comes before some point of the program.
using Precedence = std::shared_ptr<const VectorClock>;

struct StreamId {
  uint64_t number;
  Device* device;

  // "stream 3 of sim:0"
  std::string Name() const;
};

class Validator {
 public:
  // A forked child starts anew: the work that its parent queued is not its own.
  static Validator& Get();

  // `space` is a device, or null for the host. Raw pointers into the memory must stay inside it.
  void Allocated(const Extent& extent) noexcept;
  // For all memory that Polydev holds, before its addresses can be reused.
  void Freed(const Extent& extent) noexcept;

  // Throws if a range is out of bounds or races with earlier work. Marks the raw pointers that turn
  // out to lie in Polydev's memory as owned.
  void Check(const StreamId& stream, const char* operation, std::span<Touch> touches);
  // Once the operation is queued. A race with what another thread has queued since is only logged.
  void Remember(const StreamId& stream, const char* operation, std::span<const Touch> touches);

  Precedence Snapshot(const StreamId& stream);
  // Of all the streams of a device or, if that is null, of all streams.
  Precedence SnapshotAll(const Device* device);
  void Wait(const StreamId& stream, const Precedence& work);
  void SeenByHost(const Precedence& work);
  void PassedByCallback(const Precedence& work);

  // Streams with the same native stream are one and the same.
  void Identify(const StreamId& stream, void* native, bool wrapped);
  void Released(const StreamId& stream) noexcept;

 private:
  struct Timeline {
    const Device* device;
    std::shared_ptr<Track> track;
    VectorClock clock;  // Includes its own count.
    void* native = nullptr;
    bool wrapped = false;
  };

  Timeline& TimelineOf(const StreamId& stream);
  // Returns whether it lies in one of Polydev's allocations.
  bool CheckBounds(const Extent& extent, const Timeline& timeline, const char* operation) const;
  // Empty if there is none.
  std::string FindRace(const Timeline& timeline, const char* operation,
                       std::span<const Touch> touches) const;

  Lock lock_;
  AccessHistory history_;
  std::map<std::pair<const void*, uint64_t>, uint64_t> allocations_;  // Each one's end.
  std::map<uint64_t, std::shared_ptr<Timeline>> streams_;
  // The work of each device's released streams, and of those among them that were wrappers.
  std::map<const Device*, VectorClock> released_;
  std::map<const Device*, VectorClock> released_wrappers_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_VALIDATOR_H_
