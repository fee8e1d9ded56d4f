// Vector clocks, with which the validator decides whether one operation comes before another.
#ifndef POLYDEV_CORE_VALIDATE_VECTOR_CLOCK_H_
#define POLYDEV_CORE_VALIDATE_VECTOR_CLOCK_H_

#include <cstdint>
#include <memory>

namespace polydev::core {

// A moment in the life of one clock's owner, which is usually a stream.
struct Epoch {
  uint32_t owner;
  uint64_t time;
};

// What one owner knows to have happened: for every owner, the latest time that comes before now.
// A stream ticks its clock at each operation. Recording an event copies the clock, and waiting for
// the event merges that copy into the waiting stream's clock.
//
// A plain vector would make every record and wait cost as much as there are streams. Here the
// times lie in an immutable tree that clocks share, so a copy is one pointer. Each node also notes
// the epoch that made it, and a clock that covers this epoch knows the whole subtree already. A
// merge therefore visits only the parts that are news to both sides.
//
// That shortcut needs each epoch to mean one state. So give every clock an owner of its own, with
// small numbers, and never tick a copy or merge into one.
class VectorClock {
 public:
  explicit VectorClock(uint32_t owner) : now_{owner, 0} {}

  Epoch now() const { return now_; }

  // Whether `epoch` is now or comes before now.
  bool Covers(Epoch epoch) const;

  void Tick() { ++now_.time; }

  // Learns all that `other` knows. If any of that is new, the clock also ticks.
  void Merge(const VectorClock& other);

 private:
  struct Node;
  using Tree = std::shared_ptr<const Node>;

  Tree Union(const Tree& mine, const Tree& theirs, const VectorClock& other, Epoch made) const;
  static Tree Raise(const Tree& tree, uint32_t path, uint64_t time, Epoch made);

  Epoch now_;
  Tree others_;  // The entry for this clock's own owner may be out of date.
};

// The work that comes before some point of the program, such as the record of an event.
using Precedence = std::shared_ptr<const VectorClock>;

}  // namespace polydev::core

#endif  // POLYDEV_CORE_VALIDATE_VECTOR_CLOCK_H_
