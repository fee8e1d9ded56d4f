#include "core/base/write_signals.h"

#include <array>
#include <cerrno>

namespace polydev::core {
namespace {

constexpr std::array kWriteSignals = {SIGXFSZ, SIGPIPE};

}  // namespace

WriteSignalsHeld::WriteSignalsHeld() {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : kWriteSignals) sigaddset(&held, signal);
  pthread_sigmask(SIG_BLOCK, &held, &old_mask_);
  sigpending(&old_pending_);
}

WriteSignalsHeld::~WriteSignalsHeld() {
  const int cause = errno;
  sigset_t raised;
  sigemptyset(&raised);
  for (const int signal : kWriteSignals) {
    if (sigismember(&old_pending_, signal) == 0) sigaddset(&raised, signal);
  }
  const timespec no_wait = {};
  while (sigtimedwait(&raised, nullptr, &no_wait) > 0 || errno == EINTR) {
  }
  pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
  errno = cause;
}

}  // namespace polydev::core
