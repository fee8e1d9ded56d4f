"""The current stream."""

from collections.abc import Iterator
from contextlib import contextmanager

from polydev import _core
from polydev._core import Event, Stream
from polydev._places import DeviceLike, device_guard, set_device


def create_stream(device: DeviceLike = None, priority: int = 2) -> Stream:
    """The same as Stream."""
    return Stream(device, priority)


def create_event(device: DeviceLike = None, enable_timing: bool = False) -> Event:
    """The same as Event."""
    return Event(device, enable_timing)


def _checked(stream: object) -> Stream:
    if not isinstance(stream, Stream):
        raise TypeError(f"expected a Stream, not {stream!r}")
    return stream


def set_stream(stream: Stream) -> Stream:
    """Makes a stream and its device current on this thread. Returns that device's stream before."""
    previous = _core.current_stream(_checked(stream).place)
    _core.swap_stream(set_device(stream.place), stream)
    return previous


@contextmanager
def stream_guard(stream: Stream | None) -> Iterator[None]:
    """Makes a stream and its device current until the end of a `with`. None changes nothing."""
    if stream is None:
        yield
        return
    with device_guard(_checked(stream).place) as place:
        previous = _core.swap_stream(place, stream)
        try:
            yield
        finally:
            _core.swap_stream(place, previous)
