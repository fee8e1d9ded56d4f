// Copies of tensors. The device moves only ranges of bytes, so the host changes layouts and types.

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty_strided.h>
#include "adapter.h"

namespace polydev::for_torch {
namespace {

// From its first element to its last, for two tensors of one layout.
void CopySpan(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  const size_t bytes =
      at::detail::computeStorageNbytes(to.sizes(), to.strides(), to.element_size());
  const auto current = [](const at::Tensor& tensor) {
    return Stream::Current(DeviceAt(tensor.device().index()));
  };
  const auto recorded = [](const at::Tensor& tensor) {
    return BufferOf(tensor.storage().data_ptr()) != nullptr;
  };
  const Stream stream = current(to.is_cpu() ? from : to);
  const bool with_host = to.is_cpu() || from.is_cpu();
  const bool two_devices = !with_host && to.device() != from.device();
  const bool read_now = non_blocking && from.is_cpu() && !recorded(from);
  if (two_devices) stream.Wait(current(from));
  stream.Copy(Locate(to), Locate(from), bytes, read_now ? POLYDEV_COPY_READ_NOW : 0);
  if (two_devices) current(from).Wait(stream);
  // Nothing keeps alive the memory of others, such as what DLPack has brought.
  if ((with_host && !non_blocking) || !recorded(to) || (!recorded(from) && !read_now))
    stream.Synchronize();
}

at::Tensor HostImage(const at::Tensor& tensor, bool with_contents) {
  at::Tensor image =
      at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options().device(c10::kCPU));
  image._set_conj(tensor.is_conj());
  image._set_neg(tensor.is_neg());
  if (with_contents) CopySpan(image, tensor, false);
  return image;
}

bool HaveTheSameBytes(const at::Tensor& a, const at::Tensor& b) {
  return a.dtype() == b.dtype() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg() &&
         a.sizes() == b.sizes() &&
         ((a.is_contiguous() && b.is_contiguous()) ||
          (a.strides() == b.strides() && a.is_non_overlapping_and_dense()));
}

}  // namespace

void CopyTensor(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  from.expand(to.sizes());  // It throws if they do not fit.
  if (to.numel() == 0 || to.is_same(from)) return;
  if (from._is_zerotensor()) return void(to.zero_());
  if (!from.is_cpu() && !from.is_privateuseone()) return CopyTensor(to, from.cpu(), false);
  if (!to.is_cpu() && !to.is_privateuseone()) return void(to.copy_(from.cpu()));
  at::assert_no_internal_overlap(to);
  at::assert_no_partial_overlap(to, from);
  if (HaveTheSameBytes(to, from)) return CopySpan(to, from, non_blocking);
  const at::Tensor source = from.is_cpu() ? from : HostImage(from, true);
  if (to.is_cpu()) return void(to.copy_(source));
  // What lies between its elements is written back as it was.
  CopySpan(to, HostImage(to, !to.is_non_overlapping_and_dense()).copy_(source), false);
}

}  // namespace polydev::for_torch
