"""All of polydev.device, but that device_count counts `gpu` devices."""

from polydev import _core
from polydev.device import *  # noqa: F403
from polydev.device.cuda import graphs as graphs


def device_count(type: str | None = None) -> int:  # type: ignore[no-redef]
    """The visible `gpu` devices, which may be 0."""
    return _core.count_devices("gpu" if type is None else type)
