"""The world, and groups of its ranks."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from polydev import _core
from polydev._core import Event, Place, Stream
from polydev._errors import InvalidStateError

_ids = itertools.count(1)
_groups: dict[int, "Group"] = {}


class Pending(NamedTuple):
    """A group's last call, if that call was asynchronous."""

    end: Event
    captured: bool
    unpacks: bool


class Group:
    """Some global ranks, in an order. init_parallel_env and new_group make one.

    Its `id` counts this process's calls of new_group, so ranks that all make them agree on it.
    """

    def __init__(self, id: int, ranks: list[int], handle: _core.Group | None) -> None:
        self.id = id
        self.ranks = ranks
        self.nranks = self.world_size = len(ranks)
        self.rank = self.get_group_rank(get_rank())
        self._handle = handle
        self._side_stream: Stream | None = None
        self._pending: Pending | None = None
        _groups[id] = self

    def is_member(self) -> bool:
        """Whether this process is in the group."""
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """A global rank's position in the group, or -1."""
        return self.ranks.index(rank) if rank in self.ranks else -1

    @property
    def backend(self) -> str:
        """The group's engine: nccl, rccl, shared_memory or gloo."""
        return self.handle().engine

    def handle(self) -> _core.Group:
        """For the package's own use: the core's group. Raises if this rank cannot use it."""
        if not self.is_member():
            raise InvalidStateError(f"rank {get_rank()} is not a member of {self}")
        if self._handle is None:
            raise InvalidStateError(f"{self} has been destroyed")
        return self._handle

    def fork(self, stream: Stream) -> Stream:
        """For the package's own use: the stream of asynchronous copies, after `stream`'s work."""
        self._side_stream = self._side_stream or Stream(stream.place)
        self._side_stream.wait_stream(stream)
        return self._side_stream

    def __repr__(self) -> str:
        return f"Group(id={self.id}, ranks={self.ranks})"


class ParallelEnv:
    """What the launcher says of this process, and its current device."""

    def __init__(self) -> None:
        self.rank = get_rank()
        self.world_size = self.nranks = get_world_size()
        self.device_id = self.dev_id = Place().get_device_id()


def get_rank(group: Group | None = None) -> int:
    """This process's global rank, or its position in a group."""
    return _core.job().rank if group is None else checked(group).rank


def get_world_size(group: Group | None = None) -> int:
    """The number of ranks. Without a launcher it is 1."""
    return _core.job().world_size if group is None else checked(group).nranks


def is_initialized() -> bool:
    """Whether the world's group exists."""
    return 0 in _groups


def init_parallel_env() -> Group:
    """Joins the launcher's job on the current device, and returns its group."""
    if not is_initialized():
        Group(0, list(range(get_world_size())), _core.Group.world())
    return _groups[0]


def checked(group: object) -> Group:
    """The group itself, or for None the world's."""
    if isinstance(group, Group):
        return group
    if group is not None:
        raise TypeError(f"expected a Group, not {group!r}")
    if not is_initialized() and get_world_size() > 1:
        raise InvalidStateError("call init_parallel_env() first")
    return init_parallel_env()


def new_group(ranks: Sequence[int] | None = None) -> Group:
    """A group of those global ranks, in that order. Its members must call this, and others may."""
    world = checked(None)
    members = list(world.ranks if ranks is None else ranks)
    if not members or len(set(members)) != len(members) or not set(members) <= set(world.ranks):
        raise ValueError(f"the ranks are {members}; expected different ones below {world.nranks}")
    handle = world.handle().subgroup(members) if world.rank in members else None
    return Group(next(_ids), members, handle)


def destroy_process_group(group: Group | None = None) -> None:
    """Lets go of a group, or of all. Operations that have been started go on."""
    for doomed in list(_groups.values()) if group is None else [checked(group)]:
        doomed._handle = doomed._side_stream = doomed._pending = None
        _groups.pop(doomed.id, None)
