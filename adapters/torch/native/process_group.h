// The backend "polydev" of torch.distributed.
#ifndef POLYDEV_ADAPTERS_TORCH_NATIVE_PROCESS_GROUP_H_
#define POLYDEV_ADAPTERS_TORCH_NATIVE_PROCESS_GROUP_H_

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include "channel.h"

namespace polydev::for_torch {

// Returns when every rank has joined.
c10::intrusive_ptr<c10d::Backend> MakeProcessGroup(const Members& members);

}  // namespace polydev::for_torch

#endif  // POLYDEV_ADAPTERS_TORCH_NATIVE_PROCESS_GROUP_H_
