"""The examples, and jobs of several ranks."""

from pathlib import Path

import pytest
from programs import ROOT, python, script

PLACES = pytest.mark.parametrize("where", ["cpu", "sim"])
EXAMPLES = {
    "all_gather": ["[1] [[[4, 5, 6], [4, 5, 6]], [[1, 2, 3], [1, 2, 3]]]"],
    "choose_device": ["sim:1: Simulated accelerator 1", "[3, 4]]"],
    "graph": ["graphs/graph_0.dot"],
    "memory": ["memory_analysis_id0.png"],
    "offload": ["on the device: 0 bytes", "restored: [0.5] [-1.]"],
    "recompute": ["equal: True"],
    "reduce": ["[0] [[5, 7, 9], [5, 7, 9]]", "[1] [[1, 2, 3], [1, 2, 3]]"],
    "stream_guard": ["filled with 7"],
}


@PLACES
@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples/python").glob("*.py")), ids=lambda path: path.stem
)
def test_example(path, where):
    output = python(path, ranks=2 if "launch" in path.read_text() else 0, POLYDEV_DEVICE=where)
    for text in EXAMPLES[path.stem]:
        assert text in output


@PLACES
def test_every_collective(where):
    program = Path(__file__).with_name("ranks.py")
    output = python(program, ranks=3, POLYDEV_DEVICE=where, POLYDEV_SIM_DELAY="500us")
    assert output.count("done") == 3


def test_a_rank_that_runs_out_of_memory_fails_the_group():
    program = """
        import pytest, polydev.distributed as dist
        rank = dist.init_parallel_env().rank
        mine, parts = polydev.zeros([1 << 20]), [polydev.empty([1 << 20]) for _ in range(2)]
        flat = polydev.empty([2 << 20])
        if rank == 1:
            ballast = polydev.empty([40 << 20], "uint8")
            with pytest.raises(polydev.OutOfMemoryError):
                dist.all_gather(parts, mine, sync_op=False)
        # On rank 1 this would be taken for rank 0's first call.
        with pytest.raises(polydev.Error, match="abort"):
            dist.all_gather(flat if rank == 1 else parts, mine)
    """
    script(program, ranks=2, POLYDEV_DEVICE="sim", POLYDEV_SIM_MEMORY="64MiB")


@PLACES
def test_an_asynchronous_call_on_lists_of_arrays_returns_before_the_other_rank_comes(where):
    program = """
        import numpy as np, polydev.distributed as dist
        rank = dist.init_parallel_env().rank
        late, arrays = dist.new_group(), [np.zeros(1, "int64") for _ in range(2)]
        parts = [polydev.from_dlpack(array) for array in arrays]
        if rank == 1:
            dist.barrier()
        dist.all_gather(parts, polydev.to_tensor([rank + 1]), late, sync_op=False)
        task = dist.all_reduce(parts[1], group=late, sync_op=False)
        if rank == 0:
            dist.barrier()
        task.wait()
        assert [array[0] for array in arrays] == [1, 4]
    """
    script(program, ranks=2, POLYDEV_DEVICE=where, POLYDEV_TIMEOUT="10")


@PLACES
def test_an_asynchronous_call_does_not_wait_for_another_threads_blocking_one(where):
    program = """
        import threading, time, polydev.distributed as dist
        rank = dist.init_parallel_env().rank
        late, first, second = dist.new_group(), polydev.full([1], 1), polydev.full([1], 10)
        blocking = threading.Thread(target=dist.all_reduce, args=[first], kwargs={"group": late})
        if rank == 0:
            blocking.start()
            time.sleep(0.5)
            task = dist.all_reduce(second, group=late, sync_op=False)
        dist.barrier()
        if rank == 1:
            blocking.start()
            blocking.join()
            task = dist.all_reduce(second, group=late, sync_op=False)
        task.wait()
        blocking.join()
        assert (first.numpy()[0], second.numpy()[0]) == (2, 20)
    """
    script(program, ranks=2, POLYDEV_DEVICE=where, POLYDEV_TIMEOUT="10")


@PLACES
def test_synchronising_a_device_covers_its_collectives(where):
    program = """
        import time, polydev.distributed as dist
        rank = dist.init_parallel_env().rank
        tensor = polydev.full([1], rank + 1)
        time.sleep(0.3 * rank)
        dist.all_reduce(tensor, sync_op=False)
        polydev.device.synchronize()
        assert tensor.numpy()[0] == 3
    """
    script(program, ranks=2, POLYDEV_DEVICE=where)
