// Keeps some pieces of work in the order of their calls, whichever streams they are on.
#ifndef POLYDEV_CORE_STREAM_TURNS_H_
#define POLYDEV_CORE_STREAM_TURNS_H_

#include "core/stream/stream.h"

namespace polydev::core {

// Hold its lock from Enter to Leave.
class Turns {
 public:
  Lock& lock() { return lock_; }

  // Makes the stream follow the last piece.
  void Enter(Stream& stream);
  void Leave(Stream& stream);
  // Whether the last piece has ended.
  bool TryRest() { return !last_queue_ || Rest(); }

 private:
  bool Rest();

  Lock lock_;
  Ref<Queue> last_queue_;
  uint64_t last_epoch_ = 0;
  Notes last_notes_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_TURNS_H_
