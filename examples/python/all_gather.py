"""Gives every rank all tensors: polydev launch -n 2 -- python all_gather.py."""

import polydev
import polydev.distributed as dist

dist.init_parallel_env()
data = polydev.to_tensor([[4, 5, 6]] * 2 if dist.get_rank() == 0 else [[1, 2, 3]] * 2)
gathered: list[polydev.Tensor] = []
task = dist.stream.all_gather(gathered, data, sync_op=False)
task.wait()
print([tensor.numpy().tolist() for tensor in gathered])
