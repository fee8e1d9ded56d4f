"""Finishes all queued work when the interpreter exits.

The core's own exit handler runs after Python has gone, when work may no longer touch Python's memory.
So this module waits first, and prints the errors that its waits return. Whatever is still unfinished
after POLYDEV_TIMEOUT or Ctrl-C is left for the core to report.
"""

import atexit
import contextlib
import os
import sys
import time
from collections.abc import Callable

from polydev import _core, _errors
from polydev._core import Place
from polydev._places import places_of
from polydev.device._graph import give_up_captures

# What else must finish, such as an adapter's operations. Each takes a timeout in seconds.
finishers: list[Callable[[float], None]] = []

_SECONDS_AFTER_CTRL_C = 1.0
# The other ranks may be waiting for one that has crashed, and its launcher cannot know until it ends.
_SECONDS_AFTER_EXCEPTION = 20.0
_SECONDS_UNTIL_NOTICE = 10.0
_MOST_ERRORS = 100  # For one device. A lost device gives its error for ever.


def _say(text: str) -> None:
    os.write(2, f"polydev: {text}\n".encode())  # The program may have closed sys.stderr.


def _finish_device(place: Place, deadline: float) -> None:
    notice = time.monotonic() + _SECONDS_UNTIL_NOTICE
    known = set(_errors.still_in_streams)
    for _ in range(_MOST_ERRORS):
        until = min(notice, deadline)
        try:
            _core.synchronize_within(place, max(until - time.monotonic(), 0))
            return
        except _errors.UsedAfterForkError:  # That work is the parent's.
            return
        except _errors.Error as error:
            if isinstance(error, _errors.WaitTimeoutError) and time.monotonic() >= until:
                if until == deadline:
                    return
                _say(f"waiting at exit for the work queued on {place.name}; Ctrl-C gives it up")
                notice = deadline
            elif str(error) not in known:
                known.add(str(error))
                _say(f"at exit, an error on {place.name} was never read: {error}")


def _patience() -> float:
    uncaught = getattr(sys, "last_value", None)
    if uncaught is None or hasattr(
        sys, "ps1"
    ):  # At a prompt, an exception did not end the program.
        return _core.default_timeout()
    interrupted = isinstance(uncaught, KeyboardInterrupt)
    return min(
        _core.default_timeout(), _SECONDS_AFTER_CTRL_C if interrupted else _SECONDS_AFTER_EXCEPTION
    )


def _finish() -> None:
    deadline = time.monotonic() + _patience()
    with contextlib.suppress(KeyboardInterrupt):
        give_up_captures()
        for finisher in finishers:
            finisher(max(deadline - time.monotonic(), 0.0))
        for backend in _core.loaded_backends():
            with contextlib.suppress(_errors.Error):  # A backend that could not start has no work.
                for place in places_of(backend):
                    _finish_device(place, deadline)


class _AfterAllHandlers:
    """Finishes the work when it is destroyed.

    Any atexit handler may queue work, even one that runs after ours would. atexit releases its
    handlers' arguments only when all handlers have run, and while the interpreter is still whole.
    """

    def __del__(self) -> None:
        _finish()


atexit.register(id, _AfterAllHandlers())
