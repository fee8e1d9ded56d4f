"""Every collective, on three ranks."""

import numpy as np
import pytest

import polydev
import polydev.distributed as dist
from polydev import to_tensor

with pytest.raises(RuntimeError, match="init_parallel_env"):
    dist.barrier()
world = dist.init_parallel_env()
rank = dist.get_rank()
assert (dist.ParallelEnv().nranks, dist.ParallelEnv().rank, world.id) == (3, rank, 0)


def values(tensors):
    return (
        [values(item) for item in tensors]
        if isinstance(tensors, list)
        else tensors.numpy().tolist()
    )


def blank(*shape):
    return polydev.zeros(shape, "int64")


for api, how in [(dist, {}), (dist, {"sync_op": False}), (dist.stream, {"use_calc_stream": True})]:
    for op, expected in enumerate([9, 4, 2, 24, 3]):
        tensor = to_tensor([rank + 2])
        task = api.all_reduce(tensor, op, **how)
        assert task.wait()
        assert task.is_completed()
        assert values(tensor) == [expected]

    tensor = to_tensor([rank])
    for output in ([], [blank(1) for _ in range(3)], blank(3, 1)):
        api.all_gather(output, tensor, **how).wait()
        assert values(output) == [[0], [1], [2]]
    output = [] if rank == 1 else None
    api.gather(tensor, output, dst=1, **how).wait()
    assert rank != 1 or values(output) == [[0], [1], [2]]
    api.broadcast(tensor, 2, **how).wait()
    assert values(tensor) == [2]

    parts = [to_tensor([10 * rank + peer]) for peer in range(3)]
    api.scatter(tensor, parts if rank == 1 else None, src=1, **how).wait()
    assert values(tensor) == [10 + rank]
    api.reduce_scatter(tensor, parts, **how).wait()
    assert values(tensor) == [30 + 3 * rank]
    output = []
    api.alltoall(output, parts, **how).wait()
    assert values(output) == [[rank], [10 + rank], [20 + rank]]
    output = blank(3 * rank, 2)
    splits = {"in_split_sizes": [0, 1, 2], "out_split_sizes": [rank] * 3}
    api.alltoall_single(output, polydev.full([3, 2], rank, "int64"), **splits, **how).wait()
    assert values(output) == [[peer] * 2 for peer in range(3) for _ in range(rank)]
    api.barrier(**how).wait()

pair = dist.new_group([2, 0])
tensor = to_tensor([rank + 1])
assert (pair.is_member(), pair.get_group_rank(0), pair.nranks) == (rank != 1, 1, 2)
if rank == 1:
    with pytest.raises(RuntimeError, match="not a member"):
        dist.reduce(tensor, 0, group=pair)
else:
    dist.reduce(tensor, 0, group=pair)
    assert values(tensor) == [4 if rank == 0 else 3]
    (dist.isend(tensor, 2) if rank == 0 else dist.irecv(tensor, 0)).wait()
    assert values(tensor) == [4]

sent, received = polydev.full([1 << 20], rank), polydev.empty([1 << 20])
ring = [
    dist.P2POp(dist.isend, sent, (rank + 1) % 3),
    dist.P2POp(dist.irecv, received, (rank - 1) % 3),
]
dist.batch_isend_irecv(ring)[1].wait()
assert (received.numpy() == (rank - 1) % 3).all()

host = to_tensor(np.ones(2), place="cpu")
dist.all_reduce(host)
dist.all_reduce(host, sync_op=False).wait()
assert values(host) == [9, 9]

# Operations on lists keep their order with the group's others, though nothing waits in between.
for _ in range(10):
    parts, tensor = [blank(1) for _ in range(3)], blank(1)
    dist.all_gather(parts, to_tensor([rank + 1]), sync_op=False)
    dist.all_reduce(parts[2], sync_op=False)
    dist.reduce_scatter(tensor, parts, sync_op=False).wait()
    assert values(tensor) == [[3], [6], [27]][rank]
    dist.all_gather(parts, tensor)
    with polydev.device.stream_guard(polydev.device.Stream()):
        assert values(parts) == [[3], [6], [27]]

rows = np.ones(3, int)
dist.alltoall_single(blank(3), blank(3), rows, rows)

with pytest.raises(RuntimeError, match="sync_op"):
    dist.stream.all_reduce(tensor, sync_op=False, use_calc_stream=True)
for error, call in [
    (ValueError, lambda: dist.all_gather([blank(1)], tensor)),
    (ValueError, lambda: dist.all_gather(blank(2), tensor)),
    (ValueError, lambda: dist.all_reduce(tensor, 9)),
    (ValueError, lambda: dist.broadcast(tensor, 3)),
    (ValueError, lambda: dist.new_group([0, 0])),
    (TypeError, lambda: dist.all_reduce([1])),
    (ValueError, lambda: dist.all_reduce(blank(rank + 1))),  # The ranks disagree.
]:
    with pytest.raises(error):
        call()
dist.destroy_process_group()
dist.init_parallel_env()
dist.barrier()
print("done")
