#include "core/graph/native_capture.h"

#include <exception>

#include "core/stream/fence/native_fence.h"

namespace polydev::core {

void NativeCapture::Begin(Executor& first) {
  device_.Check(device_.tables().graph.capture_begin(device_.handle(), first.handle(), mode_),
                "capture_begin");
  first_ = &first;
}

polydev_plugin_event* NativeCapture::Record(Executor& executor) {
  events_.emplace_back();  // First, so that nothing throws once the event exists.
  events_.back() = NativeFence::Record(device_, executor.handle(), 0);
  return events_.back()->handle();
}

void NativeCapture::Wait(Executor& executor, polydev_plugin_event* event) {
  device_.Check(
      device_.tables().stream.stream_wait_event(device_.handle(), executor.handle(), event),
      "stream_wait_event");
}

template <class Finish>
polydev_plugin_graph* NativeCapture::EndAfter(bool keep, const Finish& finish) {
  std::exception_ptr failure;
  try {
    finish();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  polydev_plugin_graph* graph = nullptr;
  const polydev_status status = device_.tables().graph.capture_end(
      device_.handle(), first_->handle(), keep && !failure ? &graph : nullptr);
  if (failure) std::rethrow_exception(failure);
  device_.Check(status, "capture_end");
  if (keep && graph == nullptr)
    device_.Fail(POLYDEV_FAILED, "the hook capture_end gave a NULL graph");
  return graph;
}

polydev_plugin_graph* NativeCapture::End(std::span<Executor* const> others, bool keep) {
  return EndAfter(keep, [&] {
    // What a framework has launched on the others since they joined is part of the graph too. Each
    // is tried, since a driver may not end the capture on a stream that has not joined.
    std::exception_ptr failure;
    for (Executor* other : others) {
      try {
        Wait(*first_, Record(*other));
      } catch (const std::exception&) {
        if (!failure) failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  });
}

polydev_plugin_graph* NativeCapture::CaptureAgain(std::span<Operation* const> operations) {
  Begin(*first_);
  return EndAfter(true, [&] {
    for (Operation* operation : operations) operation->Run(*first_);
  });
}

}  // namespace polydev::core
