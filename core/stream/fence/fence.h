// A point in a stream. It is recorded once, and is done when all work before it has ended.
#ifndef POLYDEV_CORE_STREAM_FENCE_FENCE_H_
#define POLYDEV_CORE_STREAM_FENCE_FENCE_H_

#include <polydev/plugin.h>

#include <atomic>
#include <utility>

#include "core/base/error.h"
#include "core/base/ref.h"
#include "core/base/wait.h"
#include "core/device/device.h"

namespace polydev::core {

class Capture;
class Past;

// Why a stream waits for a fence.
enum class Edge : uint8_t {
  kData,   // It uses what the earlier work computes, so a failure of that work is its own.
  kOrder,  // It only must not overlap the earlier work, as when it reuses that work's memory.
};

// Fences are the core's only means of ordering: a public event names one, the allocator waits for
// them, and so does a stream that is synchronised. Any thread may call any of these functions.
class Fence : public RefCounted {
 public:
  Device& device() const { return *device_; }

  // The plugin's event. It is null if the stream is emulated, and until the fence is handed over.
  polydev_plugin_event* handle() const { return handle_.load(std::memory_order_acquire); }
  // Once `handle` is not null: what the plugin's event does not know. May be null.
  virtual const Past* past() const { return nullptr; }

  // Whether it is an event of the program's, which may record it again as soon as a call returns.
  virtual bool is_borrowed() const { return false; }

  // Not null for a point in a graph, which counts as done when its capture has ended.
  Capture* capture() const { return capture_; }

  // Whether the work before it has ended, well or not.
  virtual bool Done() = 0;
  // Both return false if the deadline came first. The second waits only until the stream's worker,
  // if it has the fence, has recorded the plugin's event.
  virtual bool WaitOnHost(const Deadline& deadline) = 0;
  virtual bool WaitForHandover(const Deadline& /*deadline*/) { return true; }

  // Once it is done: how the work failed, or null.
  const Error* failure() const { return failure_.load(std::memory_order_acquire); }
  void ThrowFailure() const {
    if (const Error* error = failure()) [[unlikely]]
      throw Error(*error);
  }
  // The first failure stays.
  void SetFailure(const Error& error) {
    const Error* none = nullptr;
    const auto* copy = new Error(error);
    if (!failure_.compare_exchange_strong(none, copy)) delete copy;
  }

  // The reading of the host's clock that times it, if the device has no clock. See timing.h.
  RefCounted* stamp() const { return stamp_.get(); }
  void set_stamp(Ref<RefCounted> stamp) { stamp_ = std::move(stamp); }

 protected:
  // `device` is null only in a test.
  explicit Fence(Device* device, Capture* capture = nullptr) : device_(device), capture_(capture) {}
  ~Fence() override { delete failure(); }

  void set_handle(polydev_plugin_event* handle) {
    handle_.store(handle, std::memory_order_release);
  }

 private:
  Device* const device_;
  Capture* const capture_;
  std::atomic<polydev_plugin_event*> handle_ = nullptr;
  std::atomic<const Error*> failure_ = nullptr;
  Ref<RefCounted> stamp_;
};

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_FENCE_FENCE_H_
