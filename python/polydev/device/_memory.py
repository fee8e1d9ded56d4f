"""The allocator's summary, and its records as a table and as a plot."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from polydev import _core
from polydev._core import Place
from polydev._errors import InvalidStateError
from polydev._places import DeviceLike, places_of

_Path = str | os.PathLike[str]


def memory_summary(device: DeviceLike = None) -> None:
    """Prints a table of a device's statistics, and of its blocks by size."""
    print(_core.summary(device), end="")


@contextmanager
def allocate_record_guard(flag: bool) -> Iterator[None]:
    """Switches the records of the current type's devices on or off until the end of a `with`."""
    places = places_of(Place().get_device_type())
    before = [_core.swap_recording(place, flag) for place in places]
    try:
        yield
    finally:
        for place, was_on in zip(places, before, strict=True):
            _core.swap_recording(place, was_on)


def _records(place: Place) -> bytes:
    if records := _core.records(place):
        return records
    raise InvalidStateError(
        f"{place.name} has no records; allocate under allocate_record_guard(True), "
        "or set FLAGS_record_alloc_event=1"
    )


def _output_path(place: Place, save_path: _Path | None, usual_suffix: str) -> str:
    folder, name = os.path.split(save_path or "")
    stem, suffix = os.path.splitext(name or "memory_analysis")
    os.makedirs(folder or ".", exist_ok=True)
    return os.path.join(folder, f"{stem}_id{place.get_device_id()}{suffix or usual_suffix}")


def allocate_record_table(device: DeviceLike = None, save_path: _Path | None = None) -> str:
    """Writes the records to memory_analysis_id<N>.txt, with tabs between columns. Returns the path."""
    place = Place(device)
    rows = struct.iter_unpack("6Q", _records(place))
    path = _output_path(place, save_path, ".txt")
    with open(path, "w", encoding="ascii") as file:
        file.write("time_ns\tevent\tbytes\tstream\tallocated\treserved\n")
        for time, freed, size, stream, allocated, reserved in rows:
            event = "free" if freed else "allocate"
            file.write(f"{time}\t{event}\t{size}\t{stream}\t{allocated}\t{reserved}\n")
    return path


def allocate_record_plot(device: DeviceLike = None, save_path: _Path | None = None) -> str:
    """Plots the records in memory_analysis_id<N>.png, with matplotlib. Returns the path."""
    place = Place(device)
    records = _records(place)
    try:
        from polydev.device import _plot  # noqa: PLC0415 - It is optional.
    except ImportError as error:
        raise ImportError("the plot needs matplotlib: pip install 'polydev[plot]'") from error
    path = _output_path(place, save_path, ".png")
    _plot.draw(records, f"Memory of {place.name}").savefig(path)
    return path
