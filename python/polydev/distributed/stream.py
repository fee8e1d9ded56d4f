"""The collectives, with a choice of stream.

Each comes after the current stream's earlier work. It runs on the group's own stream or, with
`use_calc_stream`, on the current one. Otherwise `sync_op` makes the call wait for its end.
"""

import operator
from collections.abc import Sequence

from polydev._core import Tensor
from polydev.distributed._call import Call, Kind, ReduceOp, Task, Tensors, require, tensor_of
from polydev.distributed._groups import Group


def _counts(tensor: Tensor, rows: Sequence[int] | None, ranks: int) -> list[int]:
    length = len(tensor_of(tensor))
    rows = [] if rows is None else [operator.index(count) for count in rows]
    rows = rows or [length // ranks] * ranks
    if len(rows) != ranks or sum(rows) != length or min(rows) < 0:
        raise ValueError(f"{length} rows cannot be split as {list(rows)} among {ranks} ranks")
    return [count * (tensor.size // max(length, 1)) for count in rows]


def _parts(tensors: Tensors, ranks: int) -> list[Tensor]:
    if isinstance(tensors, Tensor):
        _counts(tensors, None, ranks)
        return [tensors[: len(tensors) // ranks]] * ranks
    if len(tensors) != ranks:
        raise ValueError(f"expected a tensor for each of {ranks} ranks, not {len(tensors)}")
    return [tensor_of(tensor) for tensor in tensors]


def all_reduce(
    tensor: Tensor,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Combines all ranks' tensors, in place."""
    with Call(group, sync_op, use_calc_stream) as call:
        return call.start(
            call.operation(Kind.ALL_REDUCE, tensor, tensor, tensor_of(tensor).size, op)
        )


def reduce(
    tensor: Tensor,
    dst: int = 0,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Combines all ranks' tensors into that of the global rank `dst`. The others stay as they are."""
    with Call(group, sync_op, use_calc_stream) as call:
        return call.start(
            call.operation(Kind.REDUCE, tensor, tensor, tensor_of(tensor).size, op, dst)
        )


def broadcast(
    tensor: Tensor,
    src: int,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Gives every rank the tensor of the global rank `src`."""
    with Call(group, sync_op, use_calc_stream) as call:
        return call.start(
            call.operation(Kind.BROADCAST, tensor, tensor, tensor_of(tensor).size, peer=src)
        )


def all_gather(
    tensor_or_tensor_list: Tensors,
    tensor: Tensor,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Gives every rank all tensors, in an empty list, a list of tensors or one tensor."""
    with Call(group, sync_op, use_calc_stream) as call:
        output = call.output(tensor_or_tensor_list, [tensor_of(tensor)] * call.group.nranks)
        return call.start(call.operation(Kind.ALL_GATHER, output, tensor, tensor.size))


def reduce_scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Tensors,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Combines the ranks' parts, and gives each rank its own."""
    with Call(group, sync_op, use_calc_stream) as call:
        sizes = [tensor_of(tensor).size] * call.group.nranks
        source = call.input(tensor_or_tensor_list, sizes, tensor.dtype)
        return call.start(call.operation(Kind.REDUCE_SCATTER, tensor, source, tensor.size, op))


def alltoall(
    out_tensor_or_tensor_list: Tensors,
    in_tensor_or_tensor_list: Tensors,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Sends a part to each rank, and receives one from each. An empty list gets parts like those sent."""
    with Call(group, sync_op, use_calc_stream) as call:
        outputs, inputs = out_tensor_or_tensor_list, in_tensor_or_tensor_list
        parts = _parts(inputs, call.group.nranks)
        like = parts if outputs == [] else _parts(outputs, call.group.nranks)
        sent = [part.size for part in parts]
        source = call.input(inputs, sent, like[0].dtype)
        operation = call.operation(Kind.ALL_TO_ALL, call.output(outputs, like), source, sent[0])
        received = [part.size for part in like]
        if len({*sent, *received}) == 1:
            return call.start(operation)
        return call.start(operation, sent=sent, received=received)


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    out_split_sizes: Sequence[int] | None = None,
    in_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """As alltoall, on the first axis of one tensor: in even parts or with so many rows for each rank."""
    with Call(group, sync_op, use_calc_stream) as call:
        sent = _counts(in_tensor, in_split_sizes, call.group.nranks)
        received = _counts(out_tensor, out_split_sizes, call.group.nranks)
        require(out_tensor, sum(received), in_tensor.dtype)
        operation = call.operation(Kind.ALL_TO_ALL, out_tensor, in_tensor, sent[0])
        if len({*sent, *received}) == 1:
            return call.start(operation)
        return call.start(operation, sent=sent, received=received)


def gather(
    tensor: Tensor,
    gather_list: Tensors | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Gives the global rank `dst` all tensors, as all_gather does."""
    with Call(group, sync_op, use_calc_stream) as call:
        like = [tensor_of(tensor)] * call.group.nranks
        output = call.output(gather_list, like) if call.is_root(dst) else None
        return call.start(call.operation(Kind.GATHER, output, tensor, tensor.size, peer=dst))


def scatter(
    tensor: Tensor,
    tensor_or_tensor_list: Tensors | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Gives each rank its part of what the global rank `src` has."""
    with Call(group, sync_op, use_calc_stream) as call:
        sizes = [tensor_of(tensor).size] * call.group.nranks
        source = (
            call.input(tensor_or_tensor_list, sizes, tensor.dtype) if call.is_root(src) else None
        )
        return call.start(call.operation(Kind.SCATTER, tensor, source, tensor.size, peer=src))


def send(
    tensor: Tensor,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Sends the tensor to the global rank `dst`."""
    with Call(group, sync_op, use_calc_stream) as call:
        return call.start(call.operation(Kind.SEND, None, tensor, tensor_of(tensor).size, peer=dst))


def recv(
    tensor: Tensor,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
    use_calc_stream: bool = False,
) -> Task:
    """Receives the tensor from the global rank `src`."""
    with Call(group, sync_op, use_calc_stream) as call:
        return call.start(
            call.operation(Kind.RECEIVE, tensor, None, tensor_of(tensor).size, peer=src)
        )


def barrier(
    group: Group | None = None, sync_op: bool = True, use_calc_stream: bool = False
) -> Task:
    """Ends when every rank has reached it."""
    with Call(group, sync_op, use_calc_stream) as call:
        return call.start(call.operation(Kind.BARRIER, None, None, 0))


def isend(tensor: Tensor, dst: int, group: Group | None = None) -> Task:
    """Starts a send, and does not wait."""
    return send(tensor, dst, group, sync_op=False)


def irecv(tensor: Tensor, src: int, group: Group | None = None) -> Task:
    """Starts a receive, and does not wait."""
    return recv(tensor, src, group, sync_op=False)
