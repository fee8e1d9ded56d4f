"""Paddle's collectives on two ranks."""

import paddle
import paddle.distributed as dist
from paddle import to_tensor

dist.init_parallel_env()
rank = dist.get_rank()

for op, expected in {"SUM": 8, "MAX": 5, "MIN": 3, "PROD": 15}.items():
    tensor = to_tensor([3.0 + 2 * rank])
    dist.reduce(tensor, 1, getattr(dist.ReduceOp, op))
    assert tensor.item() == [3, expected][rank], (op, tensor)

tensor = to_tensor([rank + 1])
for how in ({"sync_op": False}, {"sync_op": True}, {"use_calc_stream": True}):
    for output in ([], to_tensor([0, 0])):
        task = dist.stream.all_gather(output, tensor, **how)
        if not how.get("sync_op", True):
            task.wait()
        assert [part.item() for part in output] == [1, 2], (how, output)

dist.all_reduce(tensor)
assert tensor.item() == 3
dist.reduce_scatter(tensor, [to_tensor([rank]), to_tensor([10])])
assert tensor.item() == [1, 20][rank]
dist.broadcast(tensor, 1)
assert tensor.item() == 20
output = []
dist.alltoall(output, [to_tensor([rank]), to_tensor([10 + rank])])
assert [part.item() for part in output] == [10 * rank, 10 * rank + 1]
tensor = to_tensor([rank + 7])
dist.send(tensor, 1) if rank == 0 else dist.recv(tensor, 0)
assert tensor.item() == 7
layer = paddle.nn.Linear(2, 1)
model = paddle.DataParallel(layer)  # It must outlive the backward pass.
model(paddle.full([1, 2], 2.0 * rank + 1)).sum().backward()
assert layer.weight.grad.tolist() == [[2], [2]]
dist.barrier()
print("done on", paddle.get_device())
