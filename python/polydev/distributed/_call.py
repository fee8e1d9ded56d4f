"""Starting one operation, whose sides may be lists of tensors."""

import contextlib
import enum
from collections.abc import Sequence
from types import TracebackType
from typing import NamedTuple

from polydev import _core
from polydev._core import Event, Tensor
from polydev._errors import (
    InvalidStateError,
    UnsupportedError,
    UsedAfterForkError,
    WaitTimeoutError,
)
from polydev.device._streams import stream_guard
from polydev.distributed._groups import Group, Pending, checked

Tensors = Tensor | list[Tensor]

_ON_STREAM = 1
_BLOCKING = 2

# The errors that say that a call is wrong, and not that this rank could not carry it out.
_REFUSALS = (TypeError, ValueError, InvalidStateError, UnsupportedError)


class Kind(enum.IntEnum):
    """As in collective_types.h."""

    ALL_REDUCE = 0
    REDUCE = 1
    BROADCAST = 2
    ALL_GATHER = 3
    REDUCE_SCATTER = 4
    SEND = 5
    RECEIVE = 6
    ALL_TO_ALL = 7
    GATHER = 8
    SCATTER = 9
    BARRIER = 10


class ReduceOp(enum.IntEnum):
    """How a reduction combines the ranks' values."""

    SUM = 0
    MAX = 1
    MIN = 2
    PROD = 3
    AVG = 4


class Operation(NamedTuple):
    """One collective, send or receive, as the bindings take it."""

    kind: int
    output: Tensor | None
    source: Tensor | None
    elements: int
    reduction: int
    peer: int


def _wait_for(end: Event) -> None:
    try:
        end.synchronize()
    except WaitTimeoutError:
        # Off the main thread, the wait's own limit passes just before the group's timeout. The
        # group's error is the better one, because it names the missing rank.
        end.synchronize()


class Task:
    """An operation that has been started."""

    def __init__(self, end: Event, place: _core.Place, group: Group) -> None:
        self._end = end
        self._place = place
        self._group = group

    def wait(self) -> bool:
        """Waits for the operation, and raises its error. In a capture, the current stream waits."""
        stream = _core.current_stream(self._place)
        if stream.is_capturing():
            stream.wait_event(self._end)
        else:
            _wait_for(self._end)
        if self._group._pending and self._group._pending.end is self._end:
            self._group._pending = None
        return True

    def is_completed(self) -> bool:
        """Whether the operation has ended. If it has failed, this raises its error."""
        return self._end.query()


def tensor_of(value: object) -> Tensor:
    """The value itself, if it is a tensor."""
    if not isinstance(value, Tensor):
        raise TypeError(f"expected a Tensor, not {type(value).__name__}")
    return value


def require(tensor: Tensor, size: int, dtype: str) -> Tensor:
    """The tensor itself, if it has that many elements of that type."""
    if tensor_of(tensor).size != size or tensor.dtype != dtype:
        raise ValueError(
            f"expected {size} elements of {dtype}, not {tensor.size} of {tensor.dtype}"
        )
    return tensor


class Call:
    """Prepares and starts one call on a group, inside a `with`.

    The core takes one range of memory for each side of an operation, so a list of tensors passes
    through a flat tensor, with copies before or after the operation.

    Ranks match operations by position. If this rank dropped a call, for lack of memory or by Ctrl-C,
    its next one would pair with the call that the others are in. So such an exception fails the
    group. A call that is refused for its arguments leaves the group as it was.
    """

    def __init__(self, group: Group | None, sync_op: bool, use_calc_stream: bool) -> None:
        if use_calc_stream and not sync_op:
            raise InvalidStateError("use_calc_stream needs sync_op")
        self.group = checked(group)
        self._handle = self.group.handle()
        self._sync = sync_op
        self._on_stream = use_calc_stream
        self._packs: list[tuple[Tensor, Tensor]] = []
        self._unpacks: list[tuple[Tensor, Tensor]] = []
        self._views: list[tuple[list[Tensor], list[Tensor]]] = []

    def __enter__(self) -> "Call":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None and not isinstance(error, _REFUSALS):
            with contextlib.suppress(UsedAfterForkError):
                self._handle.abort()

    def is_root(self, rank: int) -> bool:
        """Whether this process is that global rank."""
        return self.group.get_group_rank(self._peer(rank)) == self.group.rank

    def _peer(self, rank: int) -> int:
        if rank not in self.group.ranks:
            raise ValueError(f"the global rank {rank!r} is not in {self.group}")
        return rank

    def _parts(
        self, tensors: object, sizes: Sequence[int], dtype: str
    ) -> tuple[Tensor, list[Tensor]]:
        if not isinstance(tensors, list | tuple):
            raise TypeError(f"expected a Tensor or a list of them, not {type(tensors).__name__}")
        if len(tensors) != len(sizes):
            raise ValueError(
                f"expected a tensor for each of {len(sizes)} ranks, not {len(tensors)}"
            )
        flat = _core.empty(sum(sizes), dtype, self._handle.place)
        parts, start = [], 0
        for tensor, size in zip(tensors, sizes, strict=True):
            parts.append(flat[start : start + size].reshape(require(tensor, size, dtype).shape))
            start += size
        return flat, parts

    def input(self, tensors: Tensors | None, sizes: Sequence[int], dtype: str) -> Tensor:
        """One tensor that will hold the input, which has a part of each size."""
        if isinstance(tensors, Tensor):
            return require(tensors, sum(sizes), dtype)
        flat, parts = self._parts(tensors, sizes, dtype)
        self._packs += zip(parts, tensors or (), strict=True)
        return flat

    def output(self, tensors: Tensors | None, like: Sequence[Tensor]) -> Tensor:
        """One tensor for the output, with a part like each of `like`. An empty list gets its views."""
        sizes = [part.size for part in like]
        if isinstance(tensors, Tensor):
            return require(tensors, sum(sizes), like[0].dtype)
        if isinstance(tensors, list) and not tensors:
            flat, parts = self._parts(like, sizes, like[0].dtype)
            self._views.append((tensors, parts))
            return flat
        flat, parts = self._parts(tensors, sizes, like[0].dtype)
        self._unpacks += zip(tensors or (), parts, strict=True)
        return flat

    def operation(
        self,
        kind: Kind,
        output: Tensor | None,
        source: Tensor | None,
        count: int,
        op: int = ReduceOp.SUM,
        peer: int | None = None,
    ) -> Operation:
        """Checks and describes one operation. `peer` is the root too."""
        peer = 0 if peer is None else self._peer(peer)
        return Operation(kind, output, source, count, ReduceOp(op), peer)

    def start(
        self, *operations: Operation, sent: Sequence[int] = (), received: Sequence[int] = ()
    ) -> Task:
        """Starts the operations together."""
        place = self._handle.place
        stream = _core.current_stream(place)
        captured = stream.is_capturing()
        flags = 0
        if self._sync:
            flags = _ON_STREAM if self._on_stream or captured else _BLOCKING
        # The library orders a group's operations, but knows nothing of the copies around them.
        last = self.group._pending
        if last and (last.captured != captured or not (last.unpacks or self._packs)):
            last = None
        if last or self._packs or self._unpacks:
            with stream_guard(stream if self._sync else self.group.fork(stream)):
                end = self._run_between_copies(operations, flags, sent, received, last)
        else:
            end = self._handle.start(operations, flags, sent, received)
        self.group._pending = None if self._sync else Pending(end, captured, bool(self._unpacks))
        for empty, parts in self._views:
            empty.extend(parts)
        return Task(end, place, self.group)

    def _run_between_copies(
        self,
        operations: Sequence[Operation],
        flags: int,
        sent: Sequence[int],
        received: Sequence[int],
        last: Pending | None,
    ) -> Event:
        stream = _core.current_stream(self._handle.place)
        if last:
            stream.wait_event(last.end)
        if self._packs:
            _core.queue_copies(stream.place, self._packs, not self._sync)
        end = self._handle.start(operations, flags, sent, received)
        if not self._unpacks:
            return end
        stream.wait_event(end)
        _core.queue_copies(stream.place, self._unpacks, not self._sync)
        end = stream.record_event()
        if flags == _BLOCKING:
            _wait_for(end)
        return end
