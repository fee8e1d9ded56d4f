#include "core/stream/observation/tracer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/lazy.h"
#include "core/base/log.h"
#include "core/base/thread_state.h"
#include "core/stream/sink/timing.h"

namespace polydev::core {
namespace {

using namespace std::chrono_literals;

constinit PerProcess<Tracer> tracer;

// For work that has no times of its own.
void WriteInstant(const Span& span, std::string_view note) {
  TraceFile::Get().Instant(TraceTrack::OfStream(span.stream), span.name, span.submitted,
                           {span.bytes, span.range, note});
}

}  // namespace

Tracer& Tracer::Get() { return tracer.Get(); }

std::shared_ptr<Span> Tracer::NewSpan(const StreamId& stream, const char* name) {
  TraceFile::Get();  // So that a bad path fails the call before it has queued anything.
  const auto& ranges = ThisThread().range_names;
  return std::make_shared<Span>(Span{stream.number, name, ranges.empty() ? "" : ranges.back()});
}

void Tracer::Add(const StreamId& stream, std::shared_ptr<Span> span) {
  const LockGuard guard(lock_);
  if (!std::exchange(exit_call_registered_, true)) CallAtExit(AtExit, this);
  const auto [entry, is_new] = streams_.try_emplace(stream.number);
  if (is_new) TraceFile::Get().NameTrack(TraceTrack::OfStream(stream.number), stream.Name());
  busy_.insert(stream.number);
  entry->second.spans.push_back(std::move(span));
  Drain(stream.number);
}

void Tracer::Collect() noexcept {
  try {
    const LockGuard guard(lock_);
    for (const uint64_t stream : std::vector(busy_.begin(), busy_.end())) Drain(stream);
    TraceFile::Get().Flush();
  } catch (...) {
    LogCurrentError("tracing");
  }
}

void Tracer::Released(const StreamId& stream) noexcept {
  try {
    const LockGuard guard(lock_);
    const auto found = streams_.find(stream.number);
    if (found == streams_.end()) return;
    found->second.released = true;
    Drain(stream.number);
    TraceFile::Get().Flush();
  } catch (...) {
    LogCurrentError("tracing");
  }
}

void Tracer::Drain(uint64_t stream) {
  const auto has_ended = [](const Span& span) {
    // At exit no driver may be asked.
    const bool native = Has(span.end->device().tables().stream);
    return !(Exiting() && native) && span.end->Done();
  };
  // A wait is written after the record that it awaited, whose stream may in turn hold waits. So
  // this keeps a stack of the records to get to. It cannot loop, since each came before its wait.
  Pending& first = streams_.at(stream);
  std::vector<std::shared_ptr<Span>> wanted;
  for (;;) {
    while (!wanted.empty() && !wanted.back()->end) wanted.pop_back();
    Pending& pending = wanted.empty() ? first : streams_.at(wanted.back()->stream);
    if (pending.spans.empty() || !has_ended(*pending.spans.front())) {
      if (wanted.empty()) break;
      wanted.pop_back();
      WriteFirst(wanted.empty() ? first : streams_.at(wanted.back()->stream));
    } else if (const auto& record = pending.spans.front()->awaited; record && record->end) {
      wanted.push_back(record);
    } else {
      WriteFirst(pending);
    }
  }
  if (!first.spans.empty()) return;
  busy_.erase(stream);
  if (first.released) streams_.erase(stream);
}

void Tracer::WriteFirst(Pending& pending) {
  const std::shared_ptr<Span> span = std::move(pending.spans.front());
  pending.spans.pop_front();
  try {
    span->end->ThrowFailure();
    Write(*span, pending);
  } catch (const Error& error) {
    WriteInstant(*span, Concat("failed or skipped: ", error.what()));
  }
  // An event may hold the span for long, and needs only its time.
  span->begin = span->end = {};
  span->awaited = nullptr;
}

void Tracer::Write(Span& span, Pending& pending) {
  // Slices of one track must not overlap, as they could where two threads submit to one stream.
  const Clock::time_point begin =
      std::max(TimeOf(span.begin, span.submitted), pending.written_until);
  Clock::time_point end = std::max(TimeOf(span.end, span.submitted), begin + 2ns);
  TraceFile& file = TraceFile::Get();
  if (const auto recorded = span.awaited ? span.awaited->began : std::nullopt) {
    end = std::max(end, *recorded + 2ns);
    file.Flow(TraceTrack::OfStream(span.awaited->stream), *recorded + 1ns,
              TraceTrack::OfStream(span.stream), end - 1ns);
  }
  file.Slice(TraceTrack::OfStream(span.stream), span.name, begin, end, {span.bytes, span.range});
  span.began = begin;
  pending.written_until = end;
}

Clock::time_point Tracer::TimeOf(const Ref<Fence>& fence, Clock::time_point submitted) {
  if (const auto time = HostTimeOf(*fence)) return *time;
  Anchor& anchor = anchors_.try_emplace(&fence->device(), Anchor{fence, submitted}).first->second;
  const Clock::time_point time = anchor.time + TimeBetween(*anchor.fence, *fence);
  // Drivers lose precision over long spans, and the two clocks drift apart.
  if (time - anchor.time > 1s) anchor = {fence, std::clamp(time, submitted, Clock::now())};
  return time;
}

// No driver may be asked by now, so what a native stream has not been seen to end stays open.
POLYDEV_LOCK_RULE(no_thread_safety_analysis) void Tracer::AtExit(void* tracer) {
  Tracer& self = *static_cast<Tracer*>(tracer);
  if (!self.lock_.TryLock()) return;  // Its holder hangs in a driver.
  const std::lock_guard guard(self.lock_, std::adopt_lock);
  try {
    for (const uint64_t stream : std::vector(self.busy_.begin(), self.busy_.end()))
      self.Drain(stream);
    for (const auto& [number, pending] : self.streams_) {
      for (const auto& span : pending.spans) WriteInstant(*span, "not seen to end before exit");
    }
  } catch (...) {
    LogCurrentError("tracing");
  }
}

}  // namespace polydev::core
