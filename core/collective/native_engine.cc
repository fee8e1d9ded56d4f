#include "core/collective/native_engine.h"

#include <thread>

#include "core/base/log.h"
#include "core/base/thread_state.h"
#include "core/base/threads.h"
#include "core/memory/allocation.h"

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

// Tells the watching thread that a graph's operation begins or ends, and gives the graph's stream
// the group's failure.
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

NativeEngine::NativeEngine(Setup setup, Membership members)
    : device_(setup.device),
      members_(std::move(members)),
      health_(std::move(setup.health)),
      siblings_(std::move(setup.siblings)),
      bracket_(MakeRef<Bracket>(*this)),
      host_(setup.host) {}

std::shared_ptr<NativeEngine> NativeEngine::Connect(Setup setup, Bootstrap& bootstrap) {
  Device& device = setup.device;
  auto engine = std::make_shared<NativeEngine>(std::move(setup), bootstrap.members());
  bootstrap.Together([&] { engine->token_ = AllocateIdle({.device = device, .bytes = 1}); });
  const polydev_status status = bootstrap.ForPlugin([&](const polydev_bootstrap& given) {
    return engine->table().init(device.handle(), &given, &engine->communicator_);
  });
  if (status == POLYDEV_UNAVAILABLE) {
    Log(POLYDEV_LOG_WARN, device.Failure(status, "the hook init (collective)").what(),
        "; collectives go through the host");
    return nullptr;
  }
  if (status == POLYDEV_OK) StartThread([engine] { engine->Serve(); });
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

void NativeEngine::Run(Executor& executor, polydev_plugin_collective operation) {
  operation.size = sizeof operation;
  if (operation.count != 0)
    device_.Check(table().run(device_.handle(), executor.handle(), communicator_, &operation),
                  "run (collective)");
}

void NativeEngine::SubmitOne(Executor& executor, const Collective& operation) {
  const uint64_t in = operation.input.address;
  const uint64_t out = operation.output.address;
  if (operation.kind == POLYDEV_BARRIER) {
    Run(executor, {.kind = POLYDEV_ALL_REDUCE,
                   .reduction = POLYDEV_REDUCTION_MAX,
                   .count = 1,
                   .input = token_->range().address,
                   .output = token_->range().address});
  } else if (operation.reduces()) {
    const uint32_t type = RealType(operation);
    Run(executor, {.kind = operation.kind,
                   .type = type,
                   .reduction = operation.reduction,
                   .peer = operation.peer,
                   .count = operation.count * (type != operation.type ? 2 : 1),
                   .input = in,
                   .output = out});
  } else if (operation.kind <= POLYDEV_RECEIVE) {
    Run(executor, {.kind = operation.kind,
                   .peer = operation.peer,
                   .count = operation.count * operation.width,
                   .input = in,
                   .output = out});
  } else {
    operation.ForEachPeer(members_, [&](uint32_t peer, uint64_t in_offset, uint64_t sent,
                                        uint64_t out_offset, uint64_t received) {
      if (peer == members_.rank && in + in_offset == out + out_offset) return;
      Run(executor, {.kind = POLYDEV_SEND, .peer = peer, .count = sent, .input = in + in_offset});
      Run(executor,
          {.kind = POLYDEV_RECEIVE, .peer = peer, .count = received, .output = out + out_offset});
    });
  }
}

void NativeEngine::SubmitAll(Executor& executor, std::span<const Collective> operations) {
  try {
    Batch batch(device_);
    for (const Collective& operation : operations) SubmitOne(executor, operation);
    batch.End();
  } catch (const std::exception&) {
    health_->Require();  // A hook also fails once an earlier failure has aborted the communicator.
    health_->Fail(CurrentError());
    throw;
  }
}

std::shared_ptr<std::list<FreesPaused>> NativeEngine::PauseFrees() {
  if (siblings_.empty()) return nullptr;
  if (const LockGuard guard(lock_); auto present = pauses_.lock()) return present;
  auto pauses = std::make_shared<std::list<FreesPaused>>();
  for (Device* sibling : siblings_) pauses->emplace_back(*sibling);
  const LockGuard guard(lock_);
  pauses_ = pauses;
  return pauses;
}

void NativeEngine::RequireUsable() {
  // The stream's error may have been cleared already, before the watching thread has looked.
  if (const LockGuard guard(lock_); !watched_.empty()) {
    Fence& last = *watched_.back().end;
    if (last.Done() && last.failure() != nullptr) health_->FailSkipped();
  }
  health_->Require();
}

void NativeEngine::Submit(NativeExecutor& executor, std::span<const Collective> operations,
                          Watched& watched) {
  RequireUsable();
  if (!watched.pauses) watched.pauses = PauseFrees();
  watched.begin = executor.RecordHere();
  std::unique_lock lock(library_lock_, std::defer_lock);
  if (executor.on_worker()) lock.lock();
  SubmitAll(executor, operations);
}

void NativeEngine::Watch(Watched watched) {
  const LockGuard guard(lock_);
  watched_.Push(std::move(watched));
}

void NativeEngine::SubmitCaptured(NativeExecutor& executor,
                                  std::span<const Collective> operations) {
  health_->Require();
  executor.CallHost(bracket_);
  {
    const LockGuard guard(library_lock_);
    SubmitAll(executor, operations);
  }
  executor.CallHost(bracket_);
}

void NativeEngine::Stop() noexcept {
  const LockGuard guard(lock_);
  host_ = nullptr;
  stopping_ = true;
}

bool NativeEngine::Reap() {
  const LockGuard guard(lock_);
  while (!watched_.empty() && watched_.front().end->Done()) {
    if (watched_.front().end->failure() != nullptr) health_->FailSkipped();
    ended_.emplace_back() = watched_.Pop();
  }
  // The time that the stream's earlier work takes is not the other ranks' delay.
  return !watched_.empty() && watched_.front().begin && watched_.front().begin->Done();
}

void NativeEngine::Look() {
  const uint64_t steps = steps_;
  const bool waiting = Reap() || steps % 2 != 0;
  const bool moved = std::exchange(seen_steps_, steps) != steps || !ended_.empty();
  ended_.clear();  // Outside the lock, since the end of a pause runs frees.
  if (moved || !waiting || !deadline_) deadline_.emplace(members_.timeout_ns);
  if (aborted_) return;
  if (moved || waiting) activity_ += 2;
  device_.Check(table().check(device_.handle(), communicator_), "check (collective)");
  if (!waiting) return;
  if (const LockGuard guard(lock_); host_ != nullptr) host_->RequireNoRankGaveUp();
  if (deadline_->Expired())
    device_.Fail(POLYDEV_TIMED_OUT, "a collective has waited ", deadline_->Describe(),
                 " for the other ranks; POLYDEV_VALIDATE=1 names them");
}

void NativeEngine::Abort(const Error& failure) noexcept {
  aborted_ = true;
  // First, since the abort makes the operations end as if they had succeeded.
  track_->Fail(failure);
  if (const LockGuard guard(lock_); host_ != nullptr) host_->Leave();
  device_.CleanUp("abort", [this](polydev_plugin_device* owner) {
    return table().abort(owner, communicator_);
  });
}

void NativeEngine::Serve() noexcept {
  ThreadState& thread = ThisThread();
  thread.finishes_at_exit = true;
  for (bool last = false; !last; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
    const CallScope scope(thread, "watching collectives");
    if (Exiting()) return;
    last = stopping_;
    // Read before the look, so that operations which ended before the failure count as successes.
    const Error* failure = health_->failure();
    try {
      Look();
    } catch (const std::exception&) {
      health_->Fail(CurrentError());
      failure = health_->failure();
    }
    if (failure != nullptr && !aborted_) Abort(*failure);
  }
  const CallScope scope(thread, "destroying a group");
  if (const LockGuard guard(lock_); !watched_.empty()) {
    while (!watched_.empty()) ended_.push_back(watched_.Pop());
  }
  ended_.clear();
  WhenFreeingIsAllowed(device_, [device = &device_, communicator = communicator_] {
    device->CleanUp("destroy (collective)", [&](polydev_plugin_device* owner) {
      return device->tables().collective.destroy(owner, communicator);
    });
  });
}

}  // namespace polydev::core
