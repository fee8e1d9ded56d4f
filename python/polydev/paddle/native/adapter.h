// What the hooks of Paddle's custom device share. Its streams, events and communicators are the C
// API's own handles.
#ifndef POLYDEV_PYTHON_POLYDEV_PADDLE_NATIVE_ADAPTER_H_
#define POLYDEV_PYTHON_POLYDEV_PADDLE_NATIVE_ADAPTER_H_

#include <array>  // Paddle's header needs it.

#include <paddle/phi/backends/device_ext.h>
#include <cstdio>
#include <polydev/polydev.hpp>

namespace polydev::for_paddle {

void AddStreamHooks(C_DeviceInterface& hooks);
void AddMemoryHooks(C_DeviceInterface& hooks);
void AddCollectiveHooks(C_DeviceInterface& hooks);
void RegisterKernels();

inline Device DeviceOf(C_Device device) { return {POLYDEV_PADDLE_BACKEND, device->id}; }
Device CurrentDevice();

inline polydev_stream* StreamOf(Device device, C_Stream stream) {
  return stream != nullptr ? reinterpret_cast<polydev_stream*>(stream)
                           : Stream::Default(device).get();
}

// Paddle takes only a status, and raises its own error for that. So the cause is printed.
template <class Body>
C_Status Hook(const Body& body) noexcept {
  try {
    body();
    return C_SUCCESS;
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    if (error != nullptr && error->status() == POLYDEV_SHUTTING_DOWN) return C_SUCCESS;
    (void)std::fprintf(stderr, "polydev: %s\n", failure.what());
    return C_FAILED;
  }
}

}  // namespace polydev::for_paddle

#endif  // POLYDEV_PYTHON_POLYDEV_PADDLE_NATIVE_ADAPTER_H_
