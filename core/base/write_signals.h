// Keeping a failed write from killing the host.
#ifndef POLYDEV_CORE_BASE_WRITE_SIGNALS_H_
#define POLYDEV_CORE_BASE_WRITE_SIGNALS_H_

#include <csignal>

namespace polydev::core {

// Linux answers a write past `ulimit -f` with SIGXFSZ, and a write to a closed pipe with SIGPIPE.
// By default both signals end the process, and a library may not change its host's handlers. While
// a WriteSignalsHeld exists, such a call on its thread only fails, with EFBIG or EPIPE. Make one
// around every call that writes or extends a file, and destroy it on the same thread.
class WriteSignalsHeld {
 public:
  WriteSignalsHeld();
  WriteSignalsHeld(const WriteSignalsHeld&) = delete;
  WriteSignalsHeld& operator=(const WriteSignalsHeld&) = delete;
  // Discards the signals that the writes raised. Leaves errno as it is.
  ~WriteSignalsHeld();

 private:
  sigset_t old_mask_;
  sigset_t old_pending_;  // These are the host's own, and must not be discarded.
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_BASE_WRITE_SIGNALS_H_
