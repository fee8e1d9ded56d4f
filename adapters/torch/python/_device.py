"""The device's module, such as torch.sim. It has the names of torch.cuda."""

import contextlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import Event, Stream
from torch.accelerator import current_device_index as current_device
from torch.accelerator import (
    current_stream,
    empty_cache,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    memory_stats,
    reset_accumulated_memory_stats,
    reset_peak_memory_stats,
    set_stream,
    synchronize,
)
from torch.accelerator import get_memory_info as mem_get_info
from torch.accelerator import set_device_index as set_device

import polydev
from polydev.torch import _native

__all__ = [
    "Event",
    "Stream",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "empty_cache",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "is_available",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stream",
    "synchronize",
]

DeviceLike = torch.device | str | int | None

backend = ""
_initialized = True  # Without this flag, checkpointing does not restore the device's random state.


def _index(device: DeviceLike) -> int:
    return int(torch.accelerator._utils._get_device_index(device, optional=True))


def _place(device: DeviceLike) -> polydev.Place:
    return polydev.Place(backend, _index(device))


def _generator(device: DeviceLike) -> Any:
    return _native.load().default_generator(_index(device))


def _is_in_bad_fork() -> bool:
    return False  # Seeding starts no driver, so a forked child may do it.


def is_available() -> bool:
    """Whether the backend has a device. Only such a backend can be registered."""
    return device_count() > 0


def is_initialized() -> bool:
    """Whether the backend is ready for use, as it is once registered."""
    return _initialized


def device_count() -> int:
    """The number of the backend's visible devices."""
    return polydev._core.count_devices(backend)


def device(device: DeviceLike) -> contextlib.AbstractContextManager[Any]:
    """Makes a device current until the end of a `with`."""
    guard: contextlib.AbstractContextManager[Any] = torch.accelerator.device_index(_index(device))
    return guard


def stream(stream: Stream | None) -> contextlib.AbstractContextManager[Any]:
    """Makes a stream current until the end of a `with`."""
    return contextlib.nullcontext() if stream is None else stream


def default_stream(device: DeviceLike = None) -> Stream:
    """The stream that is current until another is chosen."""
    like = current_stream(device)
    return Stream(stream_id=0, device_index=like.device_index, device_type=like.device_type)


def get_device_properties(device: DeviceLike = None) -> Any:
    """A device's fixed properties, as polydev.device gives them."""
    return polydev.device.get_device_properties(_place(device))


def get_device_name(device: DeviceLike = None) -> str:
    """The vendor's name for a device."""
    return polydev.device.get_device_name(_place(device))


def get_amp_supported_dtype() -> list[torch.dtype]:
    """The types that torch.autocast may choose."""
    return [torch.float16, torch.bfloat16]


def memory_summary(device: DeviceLike = None) -> str:
    """The allocator's table of its blocks by size."""
    return polydev._core.summary(_place(device))


def manual_seed(seed: int) -> None:
    """Seeds the current device's generator."""
    _generator(None).manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    """Seeds each device's generator."""
    for index in range(device_count()):
        _generator(index).manual_seed(seed)


def seed() -> None:
    """Gives the current device's generator an unpredictable seed."""
    _generator(None).seed()


def seed_all() -> None:
    """Gives each device's generator the same unpredictable seed."""
    manual_seed_all(_generator(None).seed())


def initial_seed() -> int:
    """The current device's seed."""
    return int(_generator(None).initial_seed())


def get_rng_state(device: DeviceLike = None) -> torch.Tensor:
    """A generator's seed and offset, as 16 bytes."""
    state: torch.Tensor = _generator(device).get_state()
    return state


def set_rng_state(new_state: torch.Tensor, device: DeviceLike = None) -> None:
    """Restores a generator's state."""
    _generator(device).set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    """The state of each device's generator."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    """Restores each device's generator."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
