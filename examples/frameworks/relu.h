// A vendor's operator, written once for both frameworks.
#ifndef POLYDEV_EXAMPLES_FRAMEWORKS_RELU_H_
#define POLYDEV_EXAMPLES_FRAMEWORKS_RELU_H_

#include <algorithm>
#include <polydev/polydev.hpp>
#include <string_view>

inline void ReluKernel(const float* input, float* output, size_t count) {
  std::transform(input, input + count, output, [](float value) { return std::max(value, 0.0F); });
}

// Queues it on a stream, for addresses of that stream's device.
inline void QueueRelu(const polydev::Stream& stream, const float* input, float* output,
                      size_t count) {
  const polydev::Device device = stream.device();
  const polydev_arg in = polydev::Reads(polydev::RawPointer(device, input), count * sizeof(float));
  const polydev_arg out =
      polydev::Writes(polydev::RawPointer(device, output), count * sizeof(float));
  const polydev::Range range("relu");

  // A plugin of seven hooks takes no kernels, so call its driver. The template's is the host.
  if (std::string_view(device.properties().kernel_formats).empty())
    return stream.CallNative({in, out},
                             [=](void* /*native*/) { ReluKernel(input, output, count); });

  // Otherwise load a module in one of the device's formats. That of `sim` is C functions.
  const polydev_host_kernel_entry entry = {
      "relu", [](const polydev_grid*, const polydev_host_arg* args, uint32_t) -> polydev_status {
        ReluKernel(static_cast<const float*>(args[0].data), static_cast<float*>(args[1].data),
                   args[0].size / sizeof(float));
        return POLYDEV_OK;
      }};
  const auto module =
      polydev::Module::Load(device, POLYDEV_FORMAT_HOST_FUNCTIONS, &entry, sizeof entry);
  stream.Launch(module.Find("relu"), polydev::Grid(), {in, out});
}

#endif  // POLYDEV_EXAMPLES_FRAMEWORKS_RELU_H_
