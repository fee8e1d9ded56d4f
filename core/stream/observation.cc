#include "core/stream/observation.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/log.h"
#include "core/base/thread_state.h"
#include "core/stream/tracer.h"

namespace polydev::core {
namespace {

class ValidatedHostCall final : public HostCall {
 public:
  ValidatedHostCall(Ref<HostCall> call, Precedence precedence)
      : call_(std::move(call)), precedence_(std::move(precedence)) {}

  polydev_status Invoke() override {
    Validator::Get().PassedByCallback(precedence_);
    return call_->Invoke();
  }

 private:
  Ref<HostCall> call_;
  Precedence precedence_;
};

std::vector<Touch> TouchesOf(std::span<const Access> accesses) {
  std::vector<Touch> touches;
  for (const auto& [range, mode] : accesses) {
    if (range.size != 0)
      touches.push_back(
          {ToExtent(range), (mode & POLYDEV_ARG_WRITE) != 0, range.resource != nullptr});
  }
  return touches;
}

void Trace(const StreamId& stream, Queue& queue, const std::shared_ptr<Span>& span,
           const std::function<void()>& enqueue) {
  span->begin = Point::Record(queue, true);
  enqueue();
  try {
    span->end = Point::Record(queue, true);
    Tracer::Get().Add(stream, span);
  } catch (const std::exception&) {
    LogCurrentError("tracing");  // The work is queued, so the call has succeeded.
  }
}

}  // namespace

Notes NotesOf(const StreamId& stream) {
  return {Validating() ? Validator::Get().Snapshot(stream) : nullptr};
}

Notes NotesOfAll(const Device* device) {
  return {Validating() ? Validator::Get().SnapshotAll(device) : nullptr};
}

void ObserveOperation(const StreamId& stream, Queue& queue, const char* name,
                      std::span<const Access> accesses, const Notes* awaited,
                      const std::function<void()>& enqueue) {
  const std::shared_ptr<Span> span = Tracing() ? Tracer::NewSpan(stream, name) : nullptr;
  std::vector<Touch> touches = TouchesOf(Validating() ? accesses : std::span<const Access>());
  if (!touches.empty()) Validator::Get().Check(stream, name, touches);
  if (span) {
    for (const Access& access : accesses) span->bytes = std::max(span->bytes, access.range.size);
    if (awaited != nullptr) span->awaited = awaited->span;
    Trace(stream, queue, span, enqueue);
  } else {
    enqueue();
  }
  if (!touches.empty()) Validator::Get().Remember(stream, name, touches);
  if (awaited != nullptr && awaited->precedence) Validator::Get().Wait(stream, awaited->precedence);
}

Notes ObserveRecord(const StreamId& stream, Queue& queue) {
  Notes notes = NotesOf(stream);
  if (Tracing()) {
    notes.span = Tracer::NewSpan(stream, "record");
    notes.span->begin = notes.span->end = Point::Record(queue, true);
    Tracer::Get().Add(stream, notes.span);
  }
  return notes;
}

Ref<HostCall> ValidateHostCall(Ref<HostCall> call, Precedence earlier) {
  return MakeRef<ValidatedHostCall>(std::move(call), std::move(earlier));
}

void ObserveEnded(const Notes& notes) {
  if (notes.precedence) Validator::Get().SeenByHost(notes.precedence);
  if (Tracing()) Tracer::Get().Collect();
}

void ObserveRelease(const StreamId& stream) noexcept {
  if (Validating()) Validator::Get().Released(stream);
  if (Tracing()) Tracer::Get().Released(stream);
}

void ObserveWaitOnHost(const Notes& notes, const Deadline& deadline,
                       const std::function<void()>& wait) {
  const auto trace = [&](const char* note) {
    if (!Tracing()) return;
    TraceFile::Get().Slice(TraceTrack::OfThisThread(), ThisThread().call.load(), deadline.start(),
                           Clock::now(), {.note = note});
  };
  ObserveEnded({});  // If this wait hangs and the job is killed, the trace has what came before.
  try {
    wait();
  } catch (const Error& error) {
    trace(error.what());
    ObserveEnded({});
    throw;
  }
  trace("");
  ObserveEnded(notes);
}

}  // namespace polydev::core
