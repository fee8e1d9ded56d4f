// A fence behind work that a thread of the core does itself, such as an emulated stream's worker.
#ifndef POLYDEV_CORE_STREAM_FENCE_HOST_FENCE_H_
#define POLYDEV_CORE_STREAM_FENCE_HOST_FENCE_H_

#include <utility>

#include "core/base/recycled.h"
#include "core/stream/fence/fence.h"
#include "core/stream/fence/ticket.h"

namespace polydev::core {

class HostFence final : public Fence, public Recycled<HostFence> {
 public:
  explicit HostFence(Device& device) : Fence(&device) {}

  // Call this before any other thread can see the fence.
  void set_ticket(Ticket ticket) { ticket_ = std::move(ticket); }

  bool Done() override {
    if (ticket_.Reached()) return true;
    if (!ticket_.LeftBehindByFork()) return false;
    SetFailure({POLYDEV_USED_AFTER_FORK,
                device().Label() + ": the work before this event was still queued when the process "
                                   "was forked, and was dropped; queue it again"});
    return true;
  }

  bool WaitOnHost(const Deadline& deadline) override { return Done() || ticket_.Wait(deadline); }

 private:
  Ticket ticket_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_FENCE_HOST_FENCE_H_
