// A marker that is a plugin's event.
#ifndef POLYDEV_CORE_STREAM_NATIVE_MARKER_H_
#define POLYDEV_CORE_STREAM_NATIVE_MARKER_H_

#include <atomic>
#include <cstdint>

#include "core/stream/marker.h"

namespace polydev::core {

class NativeMarker final : public Marker {
 public:
  static Ref<Marker> Record(Device& device, polydev_plugin_stream* stream, uint32_t flags);
  static Ref<Marker> Wrap(Device& device, void* native, uint32_t flags);

  bool Done() override;
  bool Wait(const Deadline& deadline) override;

 private:
  explicit NativeMarker(Device& device) : Marker(device) {}
  ~NativeMarker() override;

  template <class Hook>
  static Ref<Marker> Make(Device& device, const char* name, const Hook& hook);

  // Takes a hook's answer, and returns whether it was final.
  bool Settle(polydev_status status, const char* hook, polydev_status outcome);

  std::atomic<bool> done_ = false;
};

// The outcome of a query hook. Throws if the driver could not be asked.
polydev_status CheckQuery(Device& device, polydev_status status, const char* hook,
                          polydev_status outcome);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_STREAM_NATIVE_MARKER_H_
