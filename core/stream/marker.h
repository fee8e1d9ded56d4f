// A point in a stream, recorded once.
#ifndef POLYDEV_CORE_STREAM_MARKER_H_
#define POLYDEV_CORE_STREAM_MARKER_H_

#include <polydev/plugin.h>

#include <atomic>

#include "core/base/error.h"
#include "core/base/ref.h"
#include "core/base/wait.h"
#include "core/device/device.h"

namespace polydev::core {

class Capture;

class Marker : public RefCounted {
 public:
  Device& device() const { return device_; }

  // The plugin's event, or null if the stream is emulated.
  polydev_plugin_event* handle() const { return handle_; }

  // Not null for a point in a graph, which is done only in that its capture has ended.
  Capture* capture() const { return capture_; }

  // Whether the work before it has ended, well or not.
  virtual bool Done() = 0;

  // Returns false if the deadline came first.
  virtual bool Wait(const Deadline& deadline) = 0;

  // Once it is done: how the work failed, or null.
  const Error* failure() const { return failure_.load(std::memory_order_acquire); }
  void ThrowFailure() const {
    if (const Error* error = failure()) [[unlikely]]
      throw Error(*error);
  }

  // Whether its failure is one that only the core knows of.
  bool aborted() const { return aborted_; }
  void Abort(const Error& error) {
    aborted_ = true;
    SetFailure(error);
  }

  // The first failure stays.
  void SetFailure(const Error& error) {
    const Error* none = nullptr;
    const auto* copy = new Error(error);
    if (!failure_.compare_exchange_strong(none, copy)) delete copy;
  }

 protected:
  explicit Marker(Device& device, Capture* capture = nullptr)
      : device_(device), capture_(capture) {}
  ~Marker() override { delete failure(); }

  void set_handle(polydev_plugin_event* handle) { handle_ = handle; }

 private:
  Device& device_;
  Capture* const capture_;
  polydev_plugin_event* handle_ = nullptr;
  std::atomic<const Error*> failure_ = nullptr;
  std::atomic<bool> aborted_ = false;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_MARKER_H_
