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
