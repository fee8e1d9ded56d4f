"""Capturing work once, and replaying it."""

import itertools
import os
from types import TracebackType

from polydev import _core
from polydev._core import Place
from polydev._places import DeviceLike

_MODES = ("thread_local", "global", "relaxed")
_numbers = itertools.count()


def is_cuda_graph_supported() -> bool:
    """True, since every device has graphs."""
    return True


class Graph:
    """The work of a device's current stream between capture_begin and capture_end, or in a `with`.

    Graphs with the same `pool_id` share their memory.
    """

    def __init__(
        self, place: DeviceLike = None, mode: str = "thread_local", pool_id: int | None = None
    ) -> None:
        if mode not in _MODES:
            raise ValueError(f"the mode is {mode!r}; expected one of {', '.join(_MODES)}")
        if pool_id is not None and not 0 <= pool_id < 2**63:
            raise ValueError(f"pool_id is {pool_id}; expected None, or 0 to 2^63 - 1")
        self.place = Place(place)
        self._graph = _core.Graph(_MODES.index(mode), 0 if pool_id is None else pool_id + 1)
        self._number = next(_numbers)

    def capture_begin(self) -> None:
        """From now on the current stream's work goes into the graph, and does not run."""
        self._graph.begin(self.place)

    def capture_end(self) -> None:
        """Ends the capture. If that fails, the graph is empty."""
        self._graph.end()

    def replay(self) -> None:
        """Queues the captured work on the current stream."""
        self._graph.replay(self.place)

    def reset(self) -> None:
        """Makes it empty, and lets go of its memory."""
        self._graph.reset()

    def print_to_dot_files(self, dirname: str | os.PathLike[str], flags: int | None = None) -> str:
        """Writes graph_<N>.dot in that folder, and returns its path. `flags` changes nothing."""
        text = self._graph.dot()
        os.makedirs(dirname, exist_ok=True)
        path = os.path.join(dirname, f"graph_{self._number}.dot")
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
        return path

    def __enter__(self) -> "Graph":
        self.capture_begin()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is None:
            self.capture_end()
        else:
            self.reset()
