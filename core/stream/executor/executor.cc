#include "core/stream/executor/executor.h"

#include <polydev/device.h>

#include <cstring>
#include <memory>
#include <utility>

#include "core/base/log.h"

namespace polydev::core {

namespace {

static_assert(sizeof(uint64_t) + Operation::kLargest <= RecordList::kLargestRecord);

class FailingOperation final : public PlainOperation<FailingOperation> {
 public:
  explicit FailingOperation(Error error) : error_(std::move(error)) {}

  const char* name() const override { return "failure"; }
  void Run(Executor& executor) override { executor.Fail(error_); }

 private:
  Error error_;
};

}  // namespace

class Executor::WaitOperation final : public PlainOperation<WaitOperation> {
 public:
  WaitOperation(Ref<Fence> fence, Edge edge) : fence_(std::move(fence)), edge_(edge) {}

  const char* name() const override { return "wait"; }
  void Run(Executor& executor) override { executor.RunWait(fence_, edge_); }
  void Skip(Executor& /*executor*/) override { fence_->WaitOnHost(Deadline(POLYDEV_FOREVER)); }

 private:
  Ref<Fence> fence_;
  Edge edge_;
};

void Executor::set_handle(polydev_plugin_stream* handle) {
  handle_ = handle;
  direct_ = true;
}

void Executor::EnqueueFailure(const Error& error) noexcept {
  try {
    FailingOperation operation(error);
    Enqueue(operation, false);
  } catch (const std::exception&) {
    Fail(error);  // Too early for the work that the worker still has, but not lost.
  }
}

void Executor::Resume() {
  ChangePast([](Past& earlier) { earlier.ForgetFailures(); });
  TryResumeDirectly();
}

void Executor::Fail(const Error& error) noexcept {
  ChangePast([&](Past& earlier) { earlier.Fail(error); });
}

std::optional<Error> Executor::KnownFailure() {
  if (!has_past_.load(std::memory_order_acquire)) return std::nullopt;
  const LockGuard guard(lock_);
  return past_.Failure();
}

Past Executor::past() {
  if (!has_past_.load(std::memory_order_acquire)) return {};
  const LockGuard guard(lock_);
  return past_;
}

bool Executor::TryResumeDirectly() {
  if (direct_.load()) return true;
  const LockGuard guard(lock_);
  past_.ForgetSuccesses();
  has_past_ = !past_.empty();
  const bool idle = worker_.IsIdle();
  direct_ = idle && past_.empty() && handle_ != nullptr;
  return idle;
}

void Executor::Defer(Operation& operation, bool borrows) {
  worker_.Append(borrows ? kBorrowingOperation : kOperation,
                 sizeof(uint64_t) + operation.stored_size(),
                 [&](std::byte* storage, uint64_t /*number*/) {
                   // Read under the worker's lock, so this epoch's fence comes behind the record.
                   const uint64_t epoch = queue_.epoch();
                   std::memcpy(storage, &epoch, sizeof epoch);
                   operation.MoveTo(storage + sizeof epoch);
                 });
}

void Executor::DeferWait(const Ref<Fence>& fence, Edge edge) {
  WaitOperation operation(fence, edge);
  Defer(operation, false);
}

Ticket Executor::Checkpoint() {
  Ticket ticket;
  worker_.Append(kFence, sizeof(DeferredFence), [&](std::byte* storage, uint64_t number) {
    ticket = worker_.TicketOf(number);
    new (storage) DeferredFence{};
  });
  return ticket;
}

bool Executor::RunRecord(RecordList::Record record) {
  if (record.tag == kFence) {
    auto* deferred = std::launder(reinterpret_cast<DeferredFence*>(record.bytes));
    if (deferred->fence) CompleteFence(*deferred->fence, deferred->flags);
    std::destroy_at(deferred);
    return true;
  }
  std::memcpy(&epoch_of_running_, record.bytes, sizeof epoch_of_running_);
  auto* operation =
      std::launder(reinterpret_cast<Operation*>(record.bytes + sizeof epoch_of_running_));
  if (record.tag == kBorrowingOperation && CurrentExitStage() != ExitStage::kRunning) [[unlikely]]
    Fail({POLYDEV_SHUTTING_DOWN, "the process is exiting"});
  RunOrSkip(*operation);
  std::destroy_at(operation);
  return false;
}

void Executor::Skip(Operation& operation) {
  try {
    operation.Skip(*this);
  } catch (const std::exception& error) {
    Log(POLYDEV_LOG_INFO, "in a stream that has failed already: ", error.what());
  }
}

void Executor::TakeOverFailure(const Fence& fence) {
  const Error* failure = fence.failure();
  if (failure == nullptr) return;
  if (failure->status() != POLYDEV_DEVICE_LOST || &fence.device() == &device_) {
    Fail(*failure);
  } else {
    Fail({POLYDEV_FAILED,
          Concat(device_.Label(), ": the work before an awaited event failed: ", failure->what())});
  }
}

void Executor::Invoke(HostCall& call) const {
  const polydev_status status = call.Invoke();
  if (status != POLYDEV_OK) throw HostFunctionError(device_, status);
}

}  // namespace polydev::core
