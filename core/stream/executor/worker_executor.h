// Emulates a stream for a device that has none: a thread calls the blocking hooks in order.
#ifndef POLYDEV_CORE_STREAM_EXECUTOR_WORKER_EXECUTOR_H_
#define POLYDEV_CORE_STREAM_EXECUTOR_WORKER_EXECUTOR_H_

#include <cstdint>

#include "core/stream/executor/executor.h"
#include "core/stream/fence/host_fence.h"

namespace polydev::core {

class WorkerExecutor final : public Executor {
 public:
  WorkerExecutor(Queue& queue, int32_t priority) : Executor(queue, priority) { device().Open(); }

  void Enqueue(Operation& operation, bool borrows) override { Defer(operation, borrows); }
  void EnqueueWait(const Ref<Fence>& fence, Edge edge) override { DeferWait(fence, edge); }
  Ref<Fence> Record(uint32_t /*flags*/) override {
    return DeferFence(MakeRef<HostFence>(device()), 0);
  }
  Progress Query() override {
    if (!worker().IsIdle()) return {};
    return {.idle = true, .failure = KnownFailure()};
  }

  // Earlier work has always ended, and no work outlasts its operation.
  bool WaitOnHost() override { return true; }
  void CallHost(const Ref<HostCall>& call) override { Invoke(*call); }
  void Keep(Ref<RefCounted> /*object*/) noexcept override {}

 private:
  void RunWait(const Ref<Fence>& fence, Edge edge) override {
    fence->WaitOnHost(Deadline(POLYDEV_FOREVER));
    if (edge == Edge::kData) TakeOverFailure(*fence);
  }
  void CompleteFence(Fence& fence, uint32_t /*flags*/) override {
    if (const auto failure = KnownFailure()) fence.SetFailure(*failure);
  }
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_EXECUTOR_WORKER_EXECUTOR_H_
