"""The collectives on the group's own stream. With `sync_op`, a call waits for its end."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from polydev._core import Tensor
from polydev.distributed import stream
from polydev.distributed._call import Call, Kind, ReduceOp, Task, Tensors, tensor_of
from polydev.distributed._groups import Group


def all_reduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Combines all ranks' tensors, in place."""
    return stream.all_reduce(tensor, op, group, sync_op)


def reduce(
    tensor: Tensor,
    dst: int,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Combines all ranks' tensors into that of the global rank `dst`. The others stay as they are."""
    return stream.reduce(tensor, dst, op, group, sync_op)


def broadcast(tensor: Tensor, src: int, group: Group | None = None, sync_op: bool = True) -> Task:
    """Gives every rank the tensor of the global rank `src`."""
    return stream.broadcast(tensor, src, group, sync_op)


def all_gather(
    tensor_list: Tensors, tensor: Tensor, group: Group | None = None, sync_op: bool = True
) -> Task:
    """Gives every rank all tensors, in an empty list, a list of tensors or one tensor."""
    return stream.all_gather(tensor_list, tensor, group, sync_op)


def reduce_scatter(
    tensor: Tensor,
    tensor_list: Tensors,
    op: int = ReduceOp.SUM,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Combines the ranks' parts, and gives each rank its own."""
    return stream.reduce_scatter(tensor, tensor_list, op, group, sync_op)


def alltoall(
    out_tensor_list: Tensors,
    in_tensor_list: Tensors,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Sends a part to each rank, and receives one from each. An empty list gets parts like those sent."""
    return stream.alltoall(out_tensor_list, in_tensor_list, group, sync_op)


def alltoall_single(
    out_tensor: Tensor,
    in_tensor: Tensor,
    in_split_sizes: Sequence[int] | None = None,
    out_split_sizes: Sequence[int] | None = None,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """As alltoall, on the first axis of one tensor: in even parts or with so many rows for each rank."""
    return stream.alltoall_single(
        out_tensor, in_tensor, out_split_sizes, in_split_sizes, group, sync_op
    )


def gather(
    tensor: Tensor,
    gather_list: Tensors | None = None,
    dst: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Gives the global rank `dst` all tensors, as all_gather does."""
    return stream.gather(tensor, gather_list, dst, group, sync_op)


def scatter(
    tensor: Tensor,
    tensor_list: Tensors | None = None,
    src: int = 0,
    group: Group | None = None,
    sync_op: bool = True,
) -> Task:
    """Gives each rank its part of what the global rank `src` has."""
    return stream.scatter(tensor, tensor_list, src, group, sync_op)


def send(tensor: Tensor, dst: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Sends the tensor to the global rank `dst`."""
    return stream.send(tensor, dst, group, sync_op)


def recv(tensor: Tensor, src: int = 0, group: Group | None = None, sync_op: bool = True) -> Task:
    """Receives the tensor from the global rank `src`."""
    return stream.recv(tensor, src, group, sync_op)


def barrier(group: Group | None = None, sync_op: bool = True) -> Task:
    """Ends when every rank has reached it."""
    return stream.barrier(group, sync_op)


isend = stream.isend
irecv = stream.irecv


class P2POp(NamedTuple):
    """One isend or irecv of a batch."""

    op: Callable[..., Task]
    tensor: Tensor
    peer: int
    group: Group | None = None


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Task]:
    """Starts one group's sends and receives together, so that none waits behind another."""
    groups = {item.group for item in p2p_op_list}
    if len(groups) != 1 or any(item.op not in (isend, irecv) for item in p2p_op_list):
        raise ValueError("expected isend and irecv, at least one, and all of one group")
    with Call(groups.pop(), sync_op=False, use_calc_stream=False) as call:
        operations = [
            call.operation(
                Kind.SEND if op is isend else Kind.RECEIVE,
                tensor,
                tensor,
                tensor_of(tensor).size,
                peer=peer,
            )
            for op, tensor, peer, _ in p2p_op_list
        ]
        return [call.start(*operations)] * len(operations)
