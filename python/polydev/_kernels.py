"""The user's own kernels."""

import os
from collections.abc import Sequence
from typing import Any

from polydev import _core
from polydev._core import Place, Stream, Tensor
from polydev._places import DeviceLike
from polydev.device import get_device_properties


def _three(lengths: int | Sequence[int]) -> list[int]:
    given = list(lengths) if isinstance(lengths, Sequence) else [lengths]
    if not 1 <= len(given) <= 3:
        raise ValueError(f"expected one to three lengths, not {lengths}")
    return given + [1] * (3 - len(given))


def _argument(value: Any) -> Tensor | bytes:
    if isinstance(value, Tensor):
        return value
    try:
        return memoryview(value).tobytes()
    except TypeError:
        raise TypeError(
            f"a kernel takes tensors, and values of a known width such as numpy.int32(1), not {value!r}"
        ) from None


class Kernel:
    """One kernel of a Module, which it keeps alive."""

    def __init__(self, module: "Module", name: str) -> None:
        self.name = name
        self.place = module.place
        self._kernel = module._module.find(name)

    def launch(
        self,
        *args: Any,
        grid: int | Sequence[int] = 1,
        block: int | Sequence[int] = 1,
        shared_bytes: int = 0,
        stream: Stream | None = None,
    ) -> None:
        """Queues the kernel. An argument is a tensor, or a NumPy scalar, a ctypes value or bytes."""
        self._kernel.launch(
            stream or _core.current_stream(self.place),
            _three(grid),
            _three(block),
            shared_bytes,
            [_argument(value) for value in args],
        )

    __call__ = launch

    def __repr__(self) -> str:
        return f"Kernel({self.name!r}, {self.place})"


class Module:
    """Kernels loaded on one device, from bytes or from a file's path.

    `format` is one of the device's `kernel_formats`, by default the first.
    """

    def __init__(
        self,
        image: bytes | str | os.PathLike[str],
        format: str | None = None,
        place: DeviceLike = None,
    ) -> None:
        self.place = Place(place)
        if not isinstance(image, bytes):
            with open(os.fspath(image), "rb") as file:
                image = file.read()
        format = format or get_device_properties(self.place).kernel_formats.partition(",")[0]
        self._module = _core.Module(self.place, format, image)

    def get_kernel(self, name: str) -> Kernel:
        """Finds a kernel by its name."""
        return Kernel(self, name)
