// What the parts of PyTorch's adapter share.
#ifndef POLYDEV_ADAPTERS_TORCH_NATIVE_ADAPTER_H_
#define POLYDEV_ADAPTERS_TORCH_NATIVE_ADAPTER_H_

#include <ATen/core/Tensor.h>
#include <torch/library.h>
#include <polydev/polydev.hpp>
#include <span>

namespace polydev::for_torch {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

// These make a backend PyTorch's outside device (PrivateUse1). Call each once, in this order.
void RegisterDevices(const std::string& backend);
void RegisterAllocator();
void RegisterHooks();
void RegisterOperators();
void RegisterAutocast();

// A negative index is the current device.
c10::DeviceIndex IndexOr(c10::DeviceIndex index);
Device DeviceAt(c10::DeviceIndex index);
c10::DeviceIndex DeviceCount();
Stream StreamOf(c10::Stream stream);

c10::Allocator* PinnedAllocator();
bool IsPinned(const void* address);
// The buffer behind a tensor's memory. Null unless the memory comes from one of the adapter's
// allocators.
polydev_buffer* BufferOf(const c10::DataPtr& memory);
// The position of a tensor's first element, on the host or the device.
polydev_pointer Locate(const at::Tensor& tensor);
// The bytes from a tensor's first element to the end of its last.
size_t SpanBytes(const at::Tensor& tensor);
void ResizeStorage(const c10::Storage& storage, size_t bytes);

// Copies between tensors of any layouts and types, of which at least one is on the device.
void CopyTensor(const at::Tensor& to, const at::Tensor& from, bool non_blocking);

const at::Generator& DefaultGenerator(c10::DeviceIndex index);
at::Generator NewGenerator(c10::DeviceIndex index);
// Advances a device's generator, and returns a CPU generator, seeded from it, for one operator.
at::Generator HostGeneratorFrom(const at::Generator& generator);

}  // namespace polydev::for_torch

#endif  // POLYDEV_ADAPTERS_TORCH_NATIVE_ADAPTER_H_
