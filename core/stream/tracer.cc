#include "core/stream/tracer.h"

#include <algorithm>
#include <utility>

#include "core/base/lazy.h"
#include "core/base/log.h"
#include "core/base/thread_state.h"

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
  const std::lock_guard guard(lock_);
  if (!std::exchange(exit_call_registered_, true)) CallAtExit(AtExit, this);
  const auto [entry, is_new] = streams_.try_emplace(stream.number);
  if (is_new) TraceFile::Get().NameTrack(TraceTrack::OfStream(stream.number), stream.Name());
  entry->second.spans.push_back(std::move(span));
  Drain(entry->second);
}

void Tracer::Collect() noexcept {
  try {
    const std::lock_guard guard(lock_);
    for (auto& [number, pending] : streams_) Drain(pending);
    std::erase_if(streams_, [](const auto& stream) {
      return stream.second.released && stream.second.spans.empty();
    });
    TraceFile::Get().Flush();
  } catch (...) {
    LogCurrentError("tracing");
  }
}

void Tracer::Released(const StreamId& stream) noexcept {
  {
    const std::lock_guard guard(lock_);
    const auto found = streams_.find(stream.number);
    if (found == streams_.end()) return;
    found->second.released = true;
  }
  Collect();
}

void Tracer::Drain(Pending& pending, const Span* last) {
  while (!pending.spans.empty() && (last == nullptr || last->end.marker)) {
    Marker& end = *pending.spans.front()->end.marker;
    if ((Exiting() && end.handle() != nullptr) || !end.Done()) return;
    const std::shared_ptr<Span> span = std::move(pending.spans.front());
    pending.spans.pop_front();
    try {
      end.ThrowFailure();
      Write(*span, pending);
    } catch (const Error& error) {
      WriteInstant(*span, Concat("failed or skipped: ", error.what()));
    }
    // An event may hold the span for long, and needs only its time.
    span->begin = span->end = {};
    span->awaited = nullptr;
  }
}

void Tracer::Write(Span& span, Pending& pending) {
  // Slices of one track must not overlap, as they could where two threads submit to one stream.
  const Clock::time_point begin =
      std::max(TimeOf(span.begin, span.submitted), pending.written_until);
  Clock::time_point end = std::max(TimeOf(span.end, span.submitted), begin + 2ns);
  TraceFile& file = TraceFile::Get();
  if (span.awaited) {
    // The record has ended too. Its stream cannot lead back here, since it came first.
    const auto recorder = streams_.find(span.awaited->stream);
    if (!span.awaited->began && recorder != streams_.end())
      Drain(recorder->second, span.awaited.get());
    if (const auto& recorded = span.awaited->began) {
      end = std::max(end, *recorded + 2ns);
      file.Flow(TraceTrack::OfStream(span.awaited->stream), *recorded + 1ns,
                TraceTrack::OfStream(span.stream), end - 1ns);
    }
  }
  file.Slice(TraceTrack::OfStream(span.stream), span.name, begin, end, {span.bytes, span.range});
  span.began = begin;
  pending.written_until = end;
}

Clock::time_point Tracer::TimeOf(const Point& point, Clock::time_point submitted) {
  if (point.stamp) return point.stamp->time;
  Anchor& anchor =
      anchors_.try_emplace(&point.marker->device(), Anchor{point, submitted}).first->second;
  const Clock::time_point time = anchor.time + point.Since(anchor.point);
  // Drivers lose precision over long spans, and the two clocks drift apart.
  if (time - anchor.time > 1s) anchor = {point, std::clamp(time, submitted, Clock::now())};
  return time;
}

// No driver may be asked by now, so what a native stream has not been seen to end stays open.
void Tracer::AtExit(void* tracer) {
  Tracer& self = *static_cast<Tracer*>(tracer);
  if (!self.lock_.TryLock()) return;  // Its holder hangs in a driver.
  const std::lock_guard guard(self.lock_, std::adopt_lock);
  try {
    for (auto& [number, pending] : self.streams_) {
      self.Drain(pending);
      for (const auto& span : pending.spans) WriteInstant(*span, "not seen to end before exit");
    }
  } catch (...) {
    LogCurrentError("tracing");
  }
}

}  // namespace polydev::core
