#include "plan.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/DeviceGuard.h>

namespace polydev::for_torch {
namespace {

// A host tensor with a device tensor's layout. A driver copies without blocking only if it is
// pinned.
at::Tensor PinnedImage(const at::Tensor& tensor) {
  const c10::DeviceGuard guard(tensor.device());
  at::Tensor image = at::detail::empty_strided_generic(
      tensor.sizes(), tensor.strides(), PinnedAllocator(),
      c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.scalar_type());
  image._set_conj(tensor.is_conj());
  image._set_neg(tensor.is_neg());
  return image;
}

}  // namespace

Collective Plan::CollectiveStep::Bound() const {
  Collective bound = operation;
  if (output.defined()) bound.output = Locate(output);
  if (input.defined()) bound.input = Locate(input);
  bound.send_counts = sent.empty() ? nullptr : sent.data();
  bound.receive_counts = sent.empty() ? nullptr : received.data();
  return bound;
}

polydev_status Plan::HostStep::Call(void* step) {
  auto& self = *static_cast<HostStep*>(step);
  try {
    self.function();
    return POLYDEV_OK;
  } catch (const std::exception&) {
    self.thrown = std::current_exception();
    return POLYDEV_FAILED;
  }
}

void Plan::AddHostFunction(std::function<void()> function) {
  steps_.emplace_back(HostStep{std::move(function), {}});
}

// A device moves only ranges of bytes, so the host changes layouts, between images of the tensors.
void Plan::AddCopy(const at::Tensor& to, const at::Tensor& from) {
  if (to.numel() == 0) return;
  if (IsPlain(to) && IsPlain(from) && !(to.is_cpu() && from.is_cpu()))
    return void(steps_.emplace_back(SpanCopy{to, from}));
  const at::Tensor source = from.is_cpu() ? from : PinnedImage(from);
  const at::Tensor target = to.is_cpu() ? to : PinnedImage(to);
  if (!from.is_cpu()) steps_.emplace_back(SpanCopy{source, from});
  // What lies between the elements is written back as it was.
  if (!to.is_cpu() && !to.is_non_overlapping_and_dense()) steps_.emplace_back(SpanCopy{target, to});
  AddHostFunction([target, source] {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    target.copy_(source);
  });
  if (!to.is_cpu()) steps_.emplace_back(SpanCopy{to, target});
}

std::vector<Event> Plan::Queue(const Group& group, const Stream& stream) {
  std::vector<Event> ends;
  for (auto& step : steps_) {
    if (const auto* copy = std::get_if<SpanCopy>(&step)) {
      stream.Copy(Locate(copy->to), Locate(copy->from), SpanBytes(copy->to));
    } else if (auto* host = std::get_if<HostStep>(&step)) {
      Check(Api().call_host(stream.get(), HostStep::Call, nullptr, host, 0));
    } else {
      ends.push_back(
          group.Start(std::get<CollectiveStep>(step).Bound(), stream, POLYDEV_RUN_ON_STREAM));
    }
  }
  ends.push_back(stream.Record());
  return ends;
}

void Plan::Run(const Group& group, const Stream& stream) {
  for (const auto& step : steps_) {
    if (const auto* host = std::get_if<HostStep>(&step)) {
      host->function();
    } else {
      group.Run(std::get<CollectiveStep>(step).Bound(), stream);
    }
  }
}

std::exception_ptr Plan::thrown() const {
  for (const auto& step : steps_) {
    if (const auto* host = std::get_if<HostStep>(&step); host != nullptr && host->thrown)
      return host->thrown;
  }
  return nullptr;
}

}  // namespace polydev::for_torch
