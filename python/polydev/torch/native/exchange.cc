#include "exchange.h"

#include <ATen/ops/empty.h>

namespace polydev::for_torch {
namespace {

std::optional<uint32_t> ElementType(c10::ScalarType type) {
  switch (type) {
    case c10::kBool: return POLYDEV_BOOL;
    case c10::kByte: return POLYDEV_UINT8;
    case c10::kChar: return POLYDEV_INT8;
    case c10::kShort: return POLYDEV_INT16;
    case c10::kInt: return POLYDEV_INT32;
    case c10::kLong: return POLYDEV_INT64;
    case c10::kHalf: return POLYDEV_FLOAT16;
    case c10::kBFloat16: return POLYDEV_BFLOAT16;
    case c10::kFloat: return POLYDEV_FLOAT32;
    case c10::kDouble: return POLYDEV_FLOAT64;
    case c10::kComplexFloat: return POLYDEV_COMPLEX64;
    case c10::kComplexDouble: return POLYDEV_COMPLEX128;
    default: return std::nullopt;
  }
}

// A side as one range of memory on `device`: its one tensor if that will do, else a new one.
class Side {
 public:
  Side(const Tensors& tensors, c10::Device device) : tensors_(tensors) {
    if (tensors.empty()) return;
    const at::Tensor& first = tensors[0];
    direct_ = tensors.size() == 1 && first.is_contiguous() && !first.is_conj() && !first.is_neg() &&
              first.device() == device;
    int64_t count = 0;
    for (const at::Tensor& tensor : tensors) count += tensor.numel();
    flat_ = direct_ ? first : at::empty({count}, first.options().device(device));
  }

  polydev_pointer at() const { return flat_.defined() ? Locate(flat_) : polydev_at_host(nullptr); }

  void Pack() const {
    ForEach([](const at::Tensor& tensor, const at::Tensor& part) { part.copy_(tensor); });
  }
  void Unpack() const {
    ForEach([](const at::Tensor& tensor, const at::Tensor& part) { tensor.copy_(part); });
  }

 private:
  template <class Visit>
  void ForEach(Visit visit) const {
    if (direct_) return;
    int64_t start = 0;
    for (const at::Tensor& tensor : tensors_) {
      visit(tensor, flat_.narrow(0, start, tensor.numel()).view(tensor.sizes()));
      start += tensor.numel();
    }
  }

  const Tensors& tensors_;
  at::Tensor flat_;
  bool direct_ = false;
};

}  // namespace

uint32_t Exchange::ReductionOf(const c10d::ReduceOp& op) {
  switch (op.op_) {
    case c10d::ReduceOp::SUM: return POLYDEV_REDUCTION_SUM;
    case c10d::ReduceOp::AVG: return POLYDEV_REDUCTION_AVG;
    case c10d::ReduceOp::PRODUCT: return POLYDEV_REDUCTION_PROD;
    case c10d::ReduceOp::MIN: return POLYDEV_REDUCTION_MIN;
    case c10d::ReduceOp::MAX: return POLYDEV_REDUCTION_MAX;
    default:
      C10_THROW_ERROR(ValueError, "Polydev reduces with SUM, AVG, PRODUCT, MIN and MAX only");
  }
}

c10::Device Exchange::Check() const {
  const at::Tensor& first = (inputs.empty() ? outputs : inputs).at(0);
  for (const Tensors* side : {&inputs, &outputs}) {
    for (const at::Tensor& tensor : *side) {
      TORCH_CHECK_VALUE(tensor.layout() == c10::kStrided, "Polydev takes only dense tensors");
      TORCH_CHECK_VALUE(tensor.device() == first.device() && tensor.dtype() == first.dtype(),
                        "a collective got both ", first.dtype(), " on ", first.device(), " and ",
                        tensor.dtype(), " on ", tensor.device());
    }
  }
  const bool reduces =
      kind == POLYDEV_ALL_REDUCE || kind == POLYDEV_REDUCE || kind == POLYDEV_REDUCE_SCATTER;
  TORCH_CHECK_VALUE(!reduces || ElementType(first.scalar_type()), "Polydev cannot reduce ",
                    first.dtype());
  return first.device();
}

void Exchange::Run(const Group& group) const {
  const at::Tensor& first = (inputs.empty() ? outputs : inputs).at(0);
  const polydev_device_properties place = group.device().properties();
  const bool staged = first.is_cpu() || kind == POLYDEV_SEND || kind == POLYDEV_RECEIVE;
  const c10::Device device =
      staged ? c10::Device(c10::kCPU)
             : c10::Device(kDeviceType, static_cast<c10::DeviceIndex>(place.index));
  const Side input(inputs, device);
  const Side output(outputs, device);
  input.Pack();
  // Other types only move, as bytes.
  const std::optional<uint32_t> type = ElementType(first.scalar_type());
  const uint64_t scale = type ? 1 : first.element_size();
  std::array counts = {sent, received};
  for (std::vector<uint64_t>& side : counts) {
    for (uint64_t& elements : side) elements *= scale;
  }
  Collective operation =
      Collective(kind, output.at(), input.at(), count * scale, type.value_or(POLYDEV_UINT8))
          .With(reduction)
          .At(peer);
  operation.send_counts = sent.empty() ? nullptr : counts[0].data();
  operation.receive_counts = sent.empty() ? nullptr : counts[1].data();
  group.Run(operation);
  output.Unpack();
}

}  // namespace polydev::for_torch
