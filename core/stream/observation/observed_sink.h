// A stream's sink under POLYDEV_VALIDATE or POLYDEV_TRACE.
#ifndef POLYDEV_CORE_STREAM_OBSERVATION_OBSERVED_SINK_H_
#define POLYDEV_CORE_STREAM_OBSERVATION_OBSERVED_SINK_H_

#include <functional>
#include <memory>

#include "core/stream/sink/stream_queue.h"

namespace polydev::core {

// Passes everything on to a queue. Validation may refuse an operation first, and tracing puts it
// between two timed fences. It keeps no state, so each call makes its own.
class ObservedSink final : public Sink {
 public:
  explicit ObservedSink(StreamQueue& queue) : queue_(queue) {}

  void Submit(Operation& operation, std::span<const Access> accesses) override;
  void CallHost(const Ref<CallersFunction>& call) override;
  EventRecord Record(bool timed) override;
  void EnqueueWait(const EventRecord& record, Edge edge) override;
  void RecordLastingUse(Resource& resource) override { queue_.RecordLastingUse(resource); }

 private:
  // Null unless tracing is on.
  std::shared_ptr<Span> NewSpan(const char* name) const;
  // Calls `enqueue`, and times its work if there is a span.
  void Trace(const std::shared_ptr<Span>& span, const std::function<void()>& enqueue);

  StreamQueue& queue_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_OBSERVATION_OBSERVED_SINK_H_
