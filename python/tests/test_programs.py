"""The examples, and jobs of several ranks."""

from pathlib import Path

import pytest
from programs import ROOT, python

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
