// Moves Paddle's relu onto the device:
//   python -m polydev.paddle sim DIR --operators examples/frameworks/paddle_relu.cc

#include <paddle/phi/capi/all.h>
#include "relu.h"

template <class T>
void Relu(const phi::Context& context, const phi::DenseTensor& input, phi::DenseTensor* output) {
  T* results = context.Alloc<T>(output);
  if (input.numel() == 0) return;
  auto* stream = static_cast<polydev_stream*>(context.stream());  // Paddle's streams are Polydev's.
  QueueRelu(polydev::Stream::Share(stream), input.data<T>(), results, input.numel());
}

// The command defines POLYDEV_PADDLE_DEVICE as the device's name, which this expands.
#define REGISTER_FOR(device) \
  PD_BUILD_PHI_KERNEL(relu, device, ALL_LAYOUT, Relu, float) {}
REGISTER_FOR(POLYDEV_PADDLE_DEVICE)
