"""Prints the microseconds of all-reduces and of a DDP step, on both backends. Run it on two ranks."""

import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

import polydev.torch  # noqa: F401


def time_of(call: Callable[[], object]) -> float:
    """As in collectives/timing.h."""

    def one_round(calls: int) -> float:
        dist.barrier()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        slowest = torch.tensor(time.perf_counter() - start)
        dist.all_reduce(slowest, dist.ReduceOp.MAX)
        return float(slowest) * 1e6

    calls = 1
    while one_round(calls) < 10_000:
        calls *= 2
    return statistics.median(one_round(calls) / calls for _ in range(7))


def time_all_reduce(group: Any, size: int) -> float:
    """Checks one, then times it. It works in place, so on zeroes."""
    tensor = torch.full([size // 4], dist.get_rank() + 1.0)
    dist.all_reduce(tensor, group=group)
    if not (tensor == 3).all():
        raise RuntimeError("an all-reduce's result is wrong")
    return time_of(partial(dist.all_reduce, tensor.zero_(), group=group))


def time_ddp_step(group: Any) -> float:
    """Of four layers with 16 MiB of gradients, and batches of 32."""
    layers = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4)))
    model = torch.nn.parallel.DistributedDataParallel(layers, process_group=group)
    optimizer, batch = torch.optim.SGD(model.parameters(), 1e-3), torch.randn(32, 1024)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return time_of(step)


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("polydev")
results: dict[str, dict[str, float]] = {}
for backend in ("polydev", "gloo"):
    group = dist.new_group(backend=backend)
    sizes = (8, 4 << 10, 256 << 10, 4 << 20, 64 << 20)
    results[backend] = {f"all_reduce_{size}": time_all_reduce(group, size) for size in sizes}
    results[backend]["ddp_step"] = time_ddp_step(group)
if dist.get_rank() == 0:
    print(json.dumps(results))
dist.destroy_process_group()
