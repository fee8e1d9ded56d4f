"""At the interpreter's exit all queued work finishes, and what is lost is reported."""

import textwrap
from pathlib import Path

import pytest
from programs import attempt, python

# Queues a Python function through the C API, as an extension of the user's might.
CALL_HOST = """
import ctypes, pathlib, time
core = ctypes.CDLL(str(pathlib.Path(polydev.__file__).with_name("lib") / "libpolydev.so.1"))
@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
def slow_function(_):
    time.sleep(0.2)
    print("ran", flush=True)
    return 0
def queue_on(place):
    with polydev.device_guard(place):
        assert core.polydev_call_host(None, slow_function, None, None, 0) == 0
"""


def ending(*parts, **variables):
    result = attempt("-c", "\n".join(map(textwrap.dedent, parts)), timeout=50, **variables)
    return result.returncode, result.stdout, result.stderr


def test_work_finishes_on_every_device_and_stream():
    program = """
        for place in ("cpu", "sim:0", "sim:1"):
            with polydev.device.stream_guard(polydev.device.Stream(place)):
                queue_on(place)
    """
    status, output, said = ending("import polydev", CALL_HOST, program)
    assert (status, output.count("ran"), said) == (0, 3, "")


def test_work_that_an_earlier_registered_handler_queues_finishes():
    first = "import atexit; atexit.register(lambda: queue_on('cpu')); import polydev"
    assert ending(first, CALL_HOST) == (0, "ran\n", "")


def test_work_finishes_beside_a_capture_that_was_never_ended():
    program = """
        queue_on("cpu")
        polydev.device.set_stream(polydev.device.Stream())
        graph = polydev.device.Graph()
        graph.capture_begin()
    """
    assert ending("import polydev", CALL_HOST, program) == (0, "ran\n", "")


@pytest.mark.parametrize("where", ["cpu", "sim"])
def test_an_asynchronous_collective_finishes(where):
    Path("ranks.py").write_text(
        "import time, polydev, polydev.distributed as dist\n"
        "rank = dist.init_parallel_env().rank\n"
        "tensor = polydev.full([1 << 22], 7 - rank)\n"
        "time.sleep(0.5 * rank)\n"
        "dist.broadcast(tensor, 0, sync_op=rank == 1)\n"
        "assert rank == 0 or tensor.numpy()[-1] == 7\n"
    )
    python("ranks.py", ranks=2, POLYDEV_DEVICE=where)


@pytest.mark.parametrize("fault", ["fail", "lost"])
@pytest.mark.parametrize(
    ("read", "reports"),
    [("pass", 1), ("stream.synchronize()", 0), ("event.synchronize()", 0)],
    ids=["unread", "by_the_stream", "by_an_event"],
)
def test_an_error_is_reported_once_unless_it_was_read(fault, read, reports):
    program = f"""
        import polydev
        polydev.zeros([4])
        stream = polydev.device.current_stream()
        event = stream.record_event()
        try:
            {read}
        except polydev.Error:
            pass
    """
    variables = {"POLYDEV_SIM_FAULTS": f"fill:{fault}", "POLYDEV_SIM_DELAY": "100ms"}
    status, _, said = ending(program, POLYDEV_DEVICE="sim:1", **variables)
    assert (status, len(said.splitlines()), said.count("never read")) == (0, reports, reports), said


HANGS = """
import os, signal, threading, time, polydev
signal.signal(signal.SIGINT, signal.default_int_handler)
polydev.zeros([4], place="sim:1")
def ctrl_c_soon():
    timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
    timer.daemon = True
    timer.start()
"""


@pytest.mark.parametrize(
    ("last", "timeout", "expected"),
    [("", "0.3", 0), ("ctrl_c_soon()", "1000", 0), ("ctrl_c_soon(); time.sleep(9)", "1000", -2)],
    ids=["timeout", "ctrl_c_at_exit", "ended_by_ctrl_c"],
)
def test_work_that_hangs_is_given_up(last, timeout, expected):
    status, _, said = ending(HANGS, last, POLYDEV_SIM_FAULTS="fill:hang", POLYDEV_TIMEOUT=timeout)
    assert status == expected, said
    assert "Exception ignored" not in said
