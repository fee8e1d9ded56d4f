"""The package's exceptions."""

import collections
import contextlib


class Error(RuntimeError):
    """Any failure of Polydev."""


class InvalidArgumentError(Error, ValueError):
    """A malformed argument or environment variable."""


class InvalidStateError(Error):
    """A valid call at a moment when it cannot be made."""


class OutOfMemoryError(Error):
    """The message says what holds the memory."""


class UnsupportedError(Error):
    """The device cannot do it."""


class UnavailableError(Error):
    """There is no such backend, driver, device or kernel."""


class WaitTimeoutError(Error):
    """A rank or a stream did not come in time."""


class DeviceLostError(Error):
    """The device has failed for good."""


class UsedAfterForkError(Error):
    """The backend or group was started before this process was forked."""


_BY_STATUS: dict[int, type[Error]] = {
    2: InvalidArgumentError,
    3: InvalidStateError,
    4: OutOfMemoryError,
    5: UnsupportedError,
    6: UnavailableError,
    7: WaitTimeoutError,
    8: DeviceLostError,
    9: UsedAfterForkError,
}

for _class in (Error, *_BY_STATUS.values()):
    _class.__module__ = "polydev"


# The messages of the latest errors that were raised but not cleared, as by a task's wait. They are
# still their streams' errors, and exit should not report them a second time.
still_in_streams: collections.deque[str] = collections.deque(maxlen=64)


def make(status: int, message: bytes) -> Error:
    """The exception for a status of the C API, without the name of the C function."""
    function, text = "", message.decode(errors="backslashreplace")
    if text.startswith("polydev_"):
        function, _, text = text.partition(": ")
    error = _BY_STATUS.get(status, Error)(text)
    with contextlib.suppress(ValueError):
        still_in_streams.remove(text)
    clears = function in ("polydev_stream_synchronize", "polydev_device_synchronize")
    if not clears or isinstance(error, DeviceLostError):
        still_in_streams.append(text)
    return error
