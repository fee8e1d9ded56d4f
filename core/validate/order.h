// POLYDEV_VALIDATE's happens-before check, with vector clocks.
//
// Each stream counts its operations. A clock says, for each other stream, how many of them are
// known to come first: a record copies the stream's clock, and a wait merges that copy in. What the
// host has seen end, by synchronising or querying, comes before all that is submitted afterwards.
// The host counts as one thread, since its threads order each other in ways that cannot be seen.
//
// Only the order of calls counts, never the timing of the work, so a race is found whether or not
// it went wrong. The one exception is memory that is not Polydev's: a callback may have freed
// it, so its uses before a callback that has run are forgotten.
//
// Not thread-safe; see validator.h.
#ifndef POLYDEV_CORE_VALIDATE_ORDER_H_
#define POLYDEV_CORE_VALIDATE_ORDER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace polydev::core {

// A stream, for as long as it exists or a use of memory by it is remembered.
struct Track;
using VectorClock = std::map<std::weak_ptr<Track>, uint64_t, std::owner_less<>>;

struct Track {
  std::string name;
  uint64_t submitted = 0;
  uint64_t seen_by_host = 0;
  uint64_t passed_by_callback = 0;
};

// Bytes [begin, end) of one device's memory, or of the host's.
struct Extent {
  const void* space;
  uint64_t begin;
  uint64_t end;
};

struct Touch {
  Extent extent;
  bool writes;
  bool owned;  // By Polydev, which knows when it is freed.
};

// Adds to `clock` what `other` knows.
void Merge(VectorClock& clock, const VectorClock& other);

class AccessHistory {
 public:
  struct Use {
    std::shared_ptr<Track> track;
    uint64_t number;  // Of the operation on its track, from 1.
    std::shared_ptr<const std::string> operation;
    bool writes;
    bool owned;
  };
  struct Conflict {
    Use earlier;
    uint64_t begin;
    uint64_t end;
  };

  // A use of the bytes that `clock` does not come after, where it or `touch` writes.
  std::optional<Conflict> FindConflict(const Touch& touch, const VectorClock& clock) const;

  void Add(const Extent& extent, const Use& use);
  void Forget(const Extent& extent);

 private:
  struct Segment {
    uint64_t end;
    std::vector<Use> uses;  // The last write, and each stream's last read since.
  };
  using Key = std::pair<const void*, uint64_t>;
  using Segments = std::map<Key, Segment>;

  // Makes `address` a boundary, and returns the first segment from there on.
  Segments::iterator SplitAt(const void* space, uint64_t address);
  void Prune();

  Segments segments_;
  size_t prune_at_ = 1024;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_ORDER_H_
