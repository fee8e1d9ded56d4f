// One collective on PyTorch's tensors, whatever their layout.
#ifndef POLYDEV_PYTHON_POLYDEV_TORCH_NATIVE_EXCHANGE_H_
#define POLYDEV_PYTHON_POLYDEV_TORCH_NATIVE_EXCHANGE_H_

#include <torch/csrc/distributed/c10d/Types.hpp>
#include "lane.h"

namespace polydev::for_torch {

using Tensors = std::vector<at::Tensor>;

// Each side is its tensors, one after another. It is empty on a rank that has no such side.
struct Exchange {
  uint32_t kind;
  Tensors outputs;
  Tensors inputs;
  int64_t count;
  uint32_t reduction = POLYDEV_REDUCTION_SUM;
  int peer = 0;
  std::vector<uint64_t> sent;  // With `received`, for an uneven all-to-all.
  std::vector<uint64_t> received;

  // Both throw if the tensors do not go together.
  c10::Device Check() const;
  static uint32_t ReductionOf(const c10d::ReduceOp& op);

  // Returns when it has ended.
  void Run(const Group& group) const;
};

}  // namespace polydev::for_torch

#endif  // POLYDEV_PYTHON_POLYDEV_TORCH_NATIVE_EXCHANGE_H_
