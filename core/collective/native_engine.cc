#include "core/collective/native_engine.h"

#include <mutex>
#include <thread>
#include "core/base/log.h"
#include "core/base/thread_state.h"
#include "core/memory/allocation.h"
#include "core/memory/copy.h"
#include "core/stream/device_queues.h"
#include "core/stream/host_call.h"

namespace polydev::core {
namespace {

bool IsComplex(uint32_t type) { return type == POLYDEV_COMPLEX64 || type == POLYDEV_COMPLEX128; }

// Sums of complex numbers are those of twice as many real ones.
uint32_t RealType(const Collective& operation) {
  if (!IsComplex(operation.type) || operation.reduction == POLYDEV_REDUCTION_PROD)
    return operation.type;
  return operation.type == POLYDEV_COMPLEX64 ? POLYDEV_FLOAT32 : POLYDEV_FLOAT64;
}

}  // namespace

NativeEngine::Batch::Batch(Device& device) : device_(&device) {
  device.Check(device.tables().collective.group_begin(device.handle()), "group_begin");
}

NativeEngine::Batch::~Batch() {
  try {
    End();
  } catch (const std::exception&) {
    LogCurrentError("ending a failed batch of collectives");
  }
}

void NativeEngine::Batch::End() {
  if (Device* device = std::exchange(device_, nullptr))
    device->Check(device->tables().collective.group_end(device->handle()), "group_end");
}

class NativeEngine::Bracket final : public HostCall {
 public:
  explicit Bracket(NativeEngine& engine) : engine_(&engine) {}

  polydev_status Invoke() override {
    ++engine_->steps_;
    const Error* failure = engine_->health_->failure();
    return failure != nullptr ? failure->status() : POLYDEV_OK;
  }

 private:
  NativeEngine* engine_;
};

NativeEngine::NativeEngine(Device& device, Membership members, std::shared_ptr<Health> health,
                           std::vector<Device*> siblings)
    : device_(device),
      members_(std::move(members)),
      health_(std::move(health)),
      siblings_(std::move(siblings)),
      bracket_(MakeRef<Bracket>(*this)) {}

std::shared_ptr<NativeEngine> NativeEngine::Connect(Device& device, Bootstrap& bootstrap,
                                                    std::shared_ptr<Health> health,
                                                    std::vector<Device*> siblings) {
  auto engine = std::make_shared<NativeEngine>(device, bootstrap.members(), std::move(health),
                                               std::move(siblings));
  bootstrap.Together([&] { engine->token_ = AllocateIdle({.device = device, .bytes = 1}); });
  const polydev_status status = bootstrap.ForPlugin([&](const polydev_bootstrap& given) {
    return engine->table().init(device.handle(), &given, &engine->communicator_);
  });
  if (status == POLYDEV_UNAVAILABLE) {
    Log(POLYDEV_LOG_WARN, device.Failure(status, "the hook init (collective)").what(),
        "; collectives go through the host");
    return nullptr;
  }
  if (status == POLYDEV_OK) std::thread([engine] { engine->Serve(); }).detach();
  try {
    bootstrap.Together([&] {
      device.Check(status, "init (collective)");
      for (uint32_t type = 0; type <= POLYDEV_BOOL; ++type)
        device.Check(engine->table().reductions(device.handle(), engine->communicator_, type,
                                                &engine->reductions_.at(type)),
                     "reductions");
    });
  } catch (const std::exception&) {
    engine->health_->Fail(CurrentError());
    engine->Stop();
    throw;
  }
  return engine;
}

bool NativeEngine::Supports(const Collective& operation) const {
  return !operation.reduces() ||
         (reductions_.at(RealType(operation)) >> operation.reduction & 1) != 0;
}

void NativeEngine::Run(Queue& queue, polydev_plugin_collective operation) {
  operation.size = sizeof operation;
  if (operation.count != 0)
    device_.Check(table().run(device_.handle(), queue.handle(), communicator_, &operation),
                  "run (collective)");
}

void NativeEngine::SubmitOne(Queue& queue, const Collective& operation) {
  const uint64_t in = operation.input.address;
  const uint64_t out = operation.output.address;
  if (operation.kind == POLYDEV_BARRIER) {
    Run(queue, {.kind = POLYDEV_ALL_REDUCE,
                .reduction = POLYDEV_REDUCTION_MAX,
                .count = 1,
                .input = token_->range().address,
                .output = token_->range().address});
  } else if (operation.reduces()) {
    const uint32_t type = RealType(operation);
    Run(queue, {.kind = operation.kind,
                .type = type,
                .reduction = operation.reduction,
                .peer = operation.peer,
                .count = operation.count * (type != operation.type ? 2 : 1),
                .input = in,
                .output = out});
  } else if (operation.kind <= POLYDEV_RECEIVE) {
    Run(queue, {.kind = operation.kind,
                .peer = operation.peer,
                .count = operation.count * operation.width,
                .input = in,
                .output = out});
  } else {
    operation.ForEachPeer(members_, [&](uint32_t peer, uint64_t in_offset, uint64_t sent,
                                        uint64_t out_offset, uint64_t received) {
      if (peer == members_.rank && in + in_offset == out + out_offset) return;
      Run(queue, {.kind = POLYDEV_SEND, .peer = peer, .count = sent, .input = in + in_offset});
      Run(queue,
          {.kind = POLYDEV_RECEIVE, .peer = peer, .count = received, .output = out + out_offset});
    });
  }
}

void NativeEngine::Submit(Queue& queue, std::span<const Collective> operations) {
  health_->Require();
  // A free may wait for all devices, and so for a collective that its own thread has yet to join.
  for (Device* sibling : queue.paused() ? std::vector<Device*>() : siblings_) {
    auto pause = std::make_unique<FreesPaused>(*sibling);
    const std::lock_guard guard(lock_);
    pauses_.push_back(std::move(pause));
  }
  if (Ref<Marker> begin = queue.paused() ? Ref<Marker>() : queue.Mark(0)) {
    const std::lock_guard guard(lock_);
    std::swap(begin_, begin);
  }
  try {
    Batch batch(device_);
    for (const Collective& operation : operations) SubmitOne(queue, operation);
    batch.End();
  } catch (const std::exception&) {
    health_->Fail(CurrentError());
    throw;
  }
}

Ref<Marker> NativeEngine::Watch(Queue& queue) {
  Ref<Marker> end = queue.Mark(0);
  const std::lock_guard guard(lock_);
  watched_.push_back({std::exchange(begin_, {}), end, std::exchange(pauses_, {})});
  if (const Error* failure = health_->failure()) end->Abort(*failure);
  return end;
}

void NativeEngine::SubmitCaptured(Queue& queue, std::span<const Collective> operations) {
  queue.CallHost(bracket_);
  Submit(queue, operations);
  queue.CallHost(bracket_);
}

void NativeEngine::Look() {
  std::deque<Watched> ended;
  std::unique_lock lock(lock_);
  for (; !watched_.empty() && watched_.front().end->Done(); watched_.pop_front())
    ended.push_back(std::move(watched_.front()));
  const uint64_t steps = steps_;
  // The stream's earlier work is not the other ranks' delay.
  const bool busy = (!watched_.empty() && watched_.front().begin->Done()) || steps % 2 != 0;
  lock.unlock();
  if (std::exchange(seen_steps_, steps) != steps || !ended.empty() || !busy || !deadline_)
    deadline_.emplace(members_.timeout_ns);
  if (aborted_) return;
  device_.Check(table().check(device_.handle(), communicator_), "check (collective)");
  if (deadline_->Expired())
    device_.Fail(POLYDEV_TIMED_OUT, "a collective has waited ", deadline_->Describe(),
                 " for the other ranks; POLYDEV_VALIDATE=1 names them");
}

void NativeEngine::Serve() noexcept {
  for (bool last = false; !last; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    const CallScope scope(ThisThread(), "watching collectives");
    if (Exiting()) return;
    last = stopping_;
    try {
      Look();
    } catch (const std::exception&) {
      health_->Fail(CurrentError());
    }
    const Error* failure = health_->failure();
    if (failure == nullptr) continue;
    std::vector<std::unique_ptr<FreesPaused>> pauses;
    std::unique_lock lock(lock_);
    pauses.swap(pauses_);
    if (std::exchange(aborted_, true)) continue;
    // First, since the abort makes the operations end as if they had succeeded. The driver does not
    // know of the failure, so it cannot pass it on to the streams that wait for them.
    for (const Watched& watched : watched_) watched.end->Abort(*failure);
    const bool has_work = !watched_.empty();
    lock.unlock();
    if (has_work) DeviceQueues::Of(device_).Poison(*failure);
    device_.CleanUp("abort", [this](polydev_plugin_device* owner) {
      return table().abort(owner, communicator_);
    });
  }
  const CallScope scope(ThisThread(), "destroying a group");
  watched_.clear();
  WhenFreeingIsAllowed(device_, [device = &device_, communicator = communicator_] {
    device->CleanUp("destroy (collective)", [&](polydev_plugin_device* owner) {
      return device->tables().collective.destroy(owner, communicator);
    });
  });
}

}  // namespace polydev::core
