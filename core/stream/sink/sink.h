// Where a stream's calls go.
#ifndef POLYDEV_CORE_STREAM_SINK_SINK_H_
#define POLYDEV_CORE_STREAM_SINK_SINK_H_

#include <memory>
#include <span>

#include "core/stream/executor/host_call.h"
#include "core/stream/fence/fence.h"
#include "core/stream/queue/operation.h"
#include "core/validate/validator.h"

namespace polydev::core {

struct Span;

// One record of an event: its fence, and what validation and tracing remember of that point.
struct EventRecord {
  Ref<Fence> fence;
  Precedence precedence;
  std::shared_ptr<Span> span;
};

// A stream has one of three sinks at any time, so nothing else needs to ask which mode it is in.
// A StreamQueue runs the work. An ObservedSink validates and traces it on its way to that queue.
// A CaptureQueue puts it into a graph. If a function throws, it has queued nothing.
class Sink {
 public:
  // `accesses` are all the memory and objects that the operation uses.
  virtual void Submit(Operation& operation, std::span<const Access> accesses) = 0;
  virtual void CallHost(const Ref<CallersFunction>& call) {
    HostCallOperation operation(call);
    Submit(operation, {});
  }
  virtual EventRecord Record(bool timed) = 0;
  virtual void EnqueueWait(const EventRecord& record, Edge edge) = 0;
  // Counts all that is queued here until the resource's last release as a use of it.
  virtual void RecordLastingUse(Resource& resource) = 0;

 protected:
  ~Sink() = default;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_SINK_SINK_H_
