// The library that torch_relu.py calls. PyTorch's current stream is Polydev's.

#include "relu.h"

POLYDEV_EXPORT polydev_status relu(const char* place, const float* input, float* output,
                                   size_t count) {
  try {
    QueueRelu(polydev::Stream::Current(polydev::Device(place)), input, output, count);
    return POLYDEV_OK;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "relu: %s\n", error.what());
    return POLYDEV_FAILED;
  }
}
