// The driver's side of a capture, on a device that has the graph table.
#ifndef POLYDEV_CORE_GRAPH_NATIVE_CAPTURE_H_
#define POLYDEV_CORE_GRAPH_NATIVE_CAPTURE_H_

#include <polydev/tables/graph.h>

#include <span>
#include <vector>

#include "core/device/frees.h"
#include "core/stream/executor/executor.h"

namespace polydev::core {

// Holds what the driver's capture needs for as long as it lasts: its events, and a pause of the
// device's frees. The executors that it is given belong to paused queues. Its owner's lock guards
// it.
class NativeCapture {
 public:
  NativeCapture(Device& device, uint32_t mode)
      : device_(device), mode_(mode), frees_paused_(device) {}

  void Begin(Executor& first);
  bool begun() const { return first_ != nullptr; }

  // The event lasts as long as this object.
  polydev_plugin_event* Record(Executor& executor);
  void Wait(Executor& executor, polydev_plugin_event* event);

  // Ends the capture on all of its streams, even if this throws. Returns null unless `keep`.
  polydev_plugin_graph* End(std::span<Executor* const> others, bool keep);
  // After End: captures `operations` anew, one after another, on the first stream.
  polydev_plugin_graph* CaptureAgain(std::span<Operation* const> operations);

 private:
  // Calls `finish` and ends the capture. If `finish` throws, the work is discarded.
  template <class Finish>
  polydev_plugin_graph* EndAfter(bool keep, const Finish& finish);

  Device& device_;
  const uint32_t mode_;
  const FreesPaused frees_paused_;
  Executor* first_ = nullptr;
  std::vector<Ref<Fence>> events_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_GRAPH_NATIVE_CAPTURE_H_
