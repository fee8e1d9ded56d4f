"""Sums into rank 0: polydev launch -n 2 -- python reduce.py."""

import polydev
import polydev.distributed as dist

dist.init_parallel_env()
data = polydev.to_tensor([[4, 5, 6]] * 2 if dist.get_rank() == 0 else [[1, 2, 3]] * 2)
dist.reduce(data, dst=0)
print(data.numpy().tolist())
