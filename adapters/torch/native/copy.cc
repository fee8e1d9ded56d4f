// Copies of tensors. The device moves only ranges of bytes, so the host changes layouts and types.

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/empty_strided.h>
#include <list>
#include "wait.h"

namespace polydev::for_torch {
namespace {

// After Ctrl-C or a timeout the copy goes on, so its memory is kept until a later such wait finds
// that the copy has ended.
void WaitForCopy(const Stream& stream, const at::Tensor& to, const at::Tensor& from) {
  struct Abandoned {
    Stream stream;
    std::array<c10::Storage, 2> memory;
  };
  static thread_local std::list<Abandoned>* abandoned = nullptr;
  try {
    WaitFor(stream);
  } catch (const std::exception&) {
    if (abandoned == nullptr) abandoned = new std::list<Abandoned>;  // It outlives the thread.
    abandoned->push_back({stream, {to.storage(), from.storage()}});
    abandoned->remove_if([](const Abandoned& copy) {
      return Api().stream_query(copy.stream.get()) != POLYDEV_NOT_READY;
    });
    throw;
  }
}

// Copies from the first element to the last, between two tensors of one layout.
void CopySpan(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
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
  stream.Copy(Locate(to), Locate(from), SpanBytes(to), read_now ? POLYDEV_COPY_READ_NOW : 0);
  if (two_devices) current(from).Wait(stream);
  // The core keeps only its own buffers alive, and not other memory, such as DLPack's.
  if ((with_host && !non_blocking) || !recorded(to) || (!recorded(from) && !read_now))
    WaitForCopy(stream, to, from);
}

// A host tensor with a device tensor's layout.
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

size_t SpanBytes(const at::Tensor& tensor) {
  return at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.element_size());
}

void CopyTensor(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  from.expand(to.sizes());  // Throws if the shapes do not fit.
  if (to.numel() == 0 || to.is_same(from)) return;
  if (from._is_zerotensor()) return void(to.zero_());
  if (!from.is_cpu() && !from.is_privateuseone()) return CopyTensor(to, from.cpu(), false);
  if (!to.is_cpu() && !to.is_privateuseone()) return void(to.copy_(from.cpu()));
  at::assert_no_internal_overlap(to);
  at::assert_no_partial_overlap(to, from);
  if (HaveTheSameBytes(to, from)) return CopySpan(to, from, non_blocking);
  const at::Tensor source = from.is_cpu() ? from : HostImage(from, true);
  if (to.is_cpu()) return void(to.copy_(source));
  // What lies between the elements of `to` is written back as it was.
  CopySpan(to, HostImage(to, !to.is_non_overlapping_and_dense()).copy_(source), false);
}

}  // namespace polydev::for_torch
