"""Which devices there are, and what they are."""

from typing import NamedTuple

from polydev import _core
from polydev._core import Place
from polydev._places import DeviceLike, places_of


class DeviceProperties(NamedTuple):
    """A device's fixed properties. 0 or an empty text means unknown."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    backend: str
    architecture: str
    kernel_formats: str


def _all_places() -> list[Place]:
    places = [place for name in _core.backends_with_devices() for place in places_of(name)]
    return sorted(places, key=lambda place: not place.is_cpu_place())


def device_count(type: str | None = None) -> int:
    """The visible devices of a type, by default of the current device's."""
    return _core.count_devices(Place().get_device_type() if type is None else type)


def get_all_device_type() -> list[str]:
    """The types that have a device here."""
    return list(dict.fromkeys(place.get_device_type() for place in _all_places()))


def get_all_custom_device_type() -> list[str]:
    """The types that have a device here, without cpu, gpu and xpu."""
    return list(dict.fromkeys(name.partition(":")[0] for name in get_available_custom_device()))


def get_available_device() -> list[str]:
    """The names of all devices."""
    return [place.name for place in _all_places()]


def get_available_custom_device() -> list[str]:
    """The names of all devices but those of cpu, gpu and xpu."""
    return [place.name for place in _all_places() if place.is_custom_place()]


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    """Describes a device without opening it."""
    return DeviceProperties(**_core.describe(device))


def get_device_name(device: DeviceLike = None) -> str:
    """The product's name."""
    return get_device_properties(device).name


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """The major and minor version of a device's architecture."""
    properties = get_device_properties(device)
    return properties.major, properties.minor
