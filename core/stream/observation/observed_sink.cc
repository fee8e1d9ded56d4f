#include "core/stream/observation/observed_sink.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/log.h"
#include "core/stream/observation/observation.h"
#include "core/stream/observation/tracer.h"
#include "core/stream/sink/timing.h"

namespace polydev::core {

namespace {

// Tells validation that the stream's earlier work has ended, since the function may free its
// memory.
class ValidatedHostCall final : public HostCall {
 public:
  ValidatedHostCall(Ref<HostCall> call, Precedence earlier)
      : call_(std::move(call)), earlier_(std::move(earlier)) {}

  polydev_status Invoke() override {
    Validator::Get().PassedByCallback(earlier_);
    return call_->Invoke();
  }
  bool is_callers() const override { return true; }

 private:
  Ref<HostCall> call_;
  Precedence earlier_;
};

std::vector<Touch> TouchesToValidate(std::span<const Access> accesses) {
  std::vector<Touch> touches;
  if (!Validating()) return touches;
  for (const auto& [range, mode] : accesses) {
    if (range.size != 0)
      touches.push_back(
          {ToExtent(range), (mode & POLYDEV_ARG_WRITE) != 0, range.resource != nullptr});
  }
  return touches;
}

}  // namespace

std::shared_ptr<Span> ObservedSink::NewSpan(const char* name) const {
  return Tracing() ? Tracer::NewSpan(queue_.id(), name) : nullptr;
}

void ObservedSink::Trace(const std::shared_ptr<Span>& span, const std::function<void()>& enqueue) {
  if (span) span->begin = RecordTimedFence(queue_);
  enqueue();
  if (!span) return;
  try {
    span->end = RecordTimedFence(queue_);
    Tracer::Get().Add(queue_.id(), span);
  } catch (const std::exception&) {
    LogCurrentError("tracing");  // The work is queued, so the call has succeeded.
  }
}

void ObservedSink::Submit(Operation& operation, std::span<const Access> accesses) {
  const char* name = operation.name();
  const std::shared_ptr<Span> span = NewSpan(name);
  if (span) {
    for (const Access& access : accesses) span->bytes = std::max(span->bytes, access.range.size);
  }
  std::vector<Touch> touches = TouchesToValidate(accesses);
  if (!touches.empty()) Validator::Get().Check(queue_.id(), name, touches);
  queue_.FollowEarlierOwners(accesses);  // Here, so that the wait is no part of the span.
  Trace(span, [&] { queue_.Enqueue(operation, accesses); });
  if (!touches.empty()) Validator::Get().Remember(queue_.id(), name, touches);
}

void ObservedSink::CallHost(const Ref<CallersFunction>& call) {
  const Precedence earlier = WorkOn(queue_.id());
  Ref<HostCall> queued = call;
  if (earlier) queued = MakeRef<ValidatedHostCall>(call, earlier);
  HostCallOperation operation(std::move(queued));
  Submit(operation, {});
  call->data().set_released_after(earlier);
}

EventRecord ObservedSink::Record(bool timed) {
  EventRecord record = {.precedence = WorkOn(queue_.id()), .span = NewSpan("record")};
  if (record.span) {
    record.span->begin = record.span->end = RecordTimedFence(queue_);
    Tracer::Get().Add(queue_.id(), record.span);
  }
  record.fence = queue_.Record(timed).fence;
  return record;
}

void ObservedSink::EnqueueWait(const EventRecord& record, Edge edge) {
  const std::shared_ptr<Span> span = NewSpan("wait");
  if (span) span->awaited = record.span;
  Trace(span, [&] { queue_.EnqueueWait(record, edge); });
  if (record.precedence) Validator::Get().Wait(queue_.id(), record.precedence);
}

}  // namespace polydev::core
