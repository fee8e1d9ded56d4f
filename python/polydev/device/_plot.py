"""The plot of allocation records. They are binned, so that it takes any number."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter
from numpy.typing import NDArray

_COLUMNS = 900
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def _power(size: float) -> int:
    return max(int(size).bit_length() - 1, 0) // 10


def _band(axes: Axes, seconds: NDArray[Any], values: NDArray[Any], label: str, color: str) -> None:
    """In each column, the range that the value has covered there."""
    edges = np.linspace(seconds[0], seconds[-1], _COLUMNS + 1)
    starts = np.searchsorted(seconds, edges[:-1])
    before = values[np.maximum(starts - 1, 0)]
    empty = np.diff(starts, append=len(values)) == 0
    low = np.where(empty, before, np.minimum(np.minimum.reduceat(values, starts), before))
    high = np.where(empty, before, np.maximum(np.maximum.reduceat(values, starts), before))
    axes.stairs(high, edges, baseline=low, fill=True, color=color, alpha=0.3)
    axes.stairs(high, edges, baseline=None, color=color, label=label, linewidth=1.2)


def draw(records: bytes, title: str) -> Figure:
    """Allocated and reserved memory over time, and below it the sizes of the requests."""
    time, freed, size, _, allocated, reserved = np.frombuffer(records, np.uint64).reshape(-1, 6).T
    seconds = (time - time[0]) / 1e9
    seconds[-1] = max(seconds[-1], 1e-6)
    figure = Figure(figsize=(10, 5.5), dpi=100, layout="constrained")
    usage, requests = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    power = _power(float(reserved.max()))
    _band(usage, seconds, reserved / 1024.0**power, "reserved", "tab:orange")
    _band(usage, seconds, allocated / 1024.0**power, "allocated", "tab:blue")
    usage.set(ylabel=_UNITS[power], ylim=(0, None))
    usage.set_title(f"{title}, {len(time):,} records", loc="left")
    usage.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    requests.set(xlabel="seconds", ylabel="requested size")
    if not freed.all():
        sizes = np.log2(size[freed == 0])
        rows = np.arange(np.floor(sizes.min()) - 0.75, sizes.max() + 1, 0.5)
        columns = np.linspace(0, seconds[-1], _COLUMNS // 4)
        counts = np.histogram2d(sizes, seconds[freed == 0], (rows, columns))[0]
        mesh = requests.pcolormesh(columns, rows, counts, norm=LogNorm(1, max(counts.max(), 10)))
        figure.colorbar(mesh, label="requests", pad=0.01)
        requests.yaxis.get_major_locator().set_params(integer=True, nbins=6)
        requests.yaxis.set_major_formatter(
            FuncFormatter(
                lambda at, _: f"{2**at / 1024 ** _power(2**at):g} {_UNITS[_power(2**at)]}"
            )
        )
    return figure
