"""An array that shares a tensor's host memory is never stale."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from programs import run, script

import polydev
from polydev import device, distributed


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    source = tmp_path_factory.mktemp("kernels") / "kernels.c"
    source.write_text("""
        #include <polydev/host_kernel.h>
        #include <unistd.h>
        polydev_status nap(const polydev_grid* grid, const polydev_host_arg* args, uint32_t count) {
          return usleep(50000) == 0 ? POLYDEV_OK : POLYDEV_FAILED;
        }
        polydev_status set(const polydev_grid* grid, const polydev_host_arg* args, uint32_t count) {
          *(float*)args[0].data = *(float*)args[1].data;
          return POLYDEV_OK;
        }""")
    include, library = Path(polydev.__file__).parent / "include", source.with_suffix(".so")
    run("cc", "-shared", "-fPIC", "-I", include, source, "-o", library)
    return polydev.Module(library, place="cpu")


def imported():
    array = np.zeros(2, "float32")
    return polydev.from_dlpack(array), array


def exported():
    tensor = polydev.zeros([2], place="cpu")
    return tensor, np.from_dlpack(tensor)


def exported_through_a_view():
    tensor = polydev.zeros([2], place="cpu")
    return tensor, np.from_dlpack(tensor.reshape([1, 2])[0])


SHARINGS = pytest.mark.parametrize("share", [imported, exported, exported_through_a_view])
WRITES = {
    "fill": lambda tensor, _: tensor.fill_(3),
    "view": lambda tensor, _: tensor[:1].fill_(3),
    "copy": lambda tensor, _: tensor.copy_(polydev.full([2], 3)),
    "kernel": lambda tensor, kernels: kernels.get_kernel("set")(tensor, ctypes.c_float(3)),
    "collective": lambda tensor, _: distributed.stream.all_gather(
        tensor, polydev.full([2], 3), use_calc_stream=True
    ),
    "collective_on_a_list": lambda tensor, _: distributed.stream.all_gather(
        [tensor], polydev.full([2], 3), use_calc_stream=True
    ),
}


@SHARINGS
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_the_array_shows_a_write_at_once(kernels, share, write):
    tensor, array = share()
    kernels.get_kernel("nap")()
    write(tensor, kernels)
    assert array[0] == 3


@SHARINGS
def test_a_copy_has_read_the_array_before_it_changes(kernels, share):
    tensor, array = share()
    kernels.get_kernel("nap")()
    copy = polydev.to_tensor(tensor)
    array[:] = 9
    assert copy.numpy().tolist() == [0, 0]


def test_the_array_shows_a_replay_that_was_captured_before_the_sharing(kernels):
    tensor = polydev.zeros([2])
    with device.Graph() as graph:
        kernels.get_kernel("nap")()
        tensor.fill_(3)
    array = np.from_dlpack(tensor)
    graph.replay()
    assert array[0] == 3


def test_an_export_waits_for_the_tensors_work_on_other_streams(kernels):
    tensor = polydev.zeros([8])
    device.synchronize()
    for index in range(8):
        with device.stream_guard(device.Stream()):
            kernels.get_kernel("nap")()
            tensor[index : index + 1].fill_(3)
    assert np.from_dlpack(tensor).tolist() == [3] * 8


def test_an_array_of_pinned_memory_shows_a_copy_from_the_device():
    program = """
        import numpy
        pinned = polydev.zeros([2]).pin_memory()
        array = numpy.from_dlpack(pinned)
        pinned.copy_(polydev.full([2], 3))
        print(array)
    """
    assert script(program, POLYDEV_DEVICE="sim", POLYDEV_SIM_DELAY="50ms") == "[3. 3.]\n"


def test_an_upload_from_shared_pinned_memory_does_not_wait():
    program = """
        import os, numpy
        pinned, target = polydev.zeros([2]).pin_memory(), polydev.empty([2])
        array = numpy.from_dlpack(pinned)
        target.fill_(1)
        target.copy_(pinned)
        print(polydev.device.current_stream().query(), flush=True)
        os._exit(0)
    """
    assert script(program, POLYDEV_DEVICE="sim", POLYDEV_SIM_FAULTS="fill:hang@2") == "False\n"
