import json
from pathlib import Path

import pytest
from programs import ROOT, blocks, python, run, script

import polydev

TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]


def test_the_device(cases):
    cases("torch_device.py")


def test_the_process_group(cases):
    assert cases("torch_ranks.py", *TORCHRUN).count(" passed") == 2


def test_an_operator_moves_onto_the_device(backend):
    example, tree = ROOT / "examples/frameworks/torch_relu", Path(polydev.__file__).parent
    run("c++", "-shared", "-fPIC", "-I", tree / "include", f"{example}.cc", "-o", "relu.so")
    assert python(f"{example}.py", backend, "./relu.so", POLYDEV_TRACE="trace") == "[0.0, 2.0]\n"
    assert "relu" in json.dumps(json.loads(Path("trace").read_text()))


def test_exit_does_not_wait_for_a_rank_that_never_sends():
    Path("exits.py").write_text(
        "import torch, polydev.torch, torch.distributed as dist\n"
        "dist.init_process_group('polydev')\n"
        "dist.irecv(torch.zeros(1), 1 - dist.get_rank())\n"
    )
    python(*TORCHRUN, "exits.py")


def test_a_rank_finishes_its_collectives_before_it_leaves():
    Path("leaves.py").write_text(
        "import time, torch, polydev.torch, torch.distributed as dist\n"
        "dist.init_process_group('polydev')\n"
        "tensor = torch.full([1 << 22], 7 - dist.get_rank())\n"
        "time.sleep(2 * dist.get_rank())\n"
        "dist.broadcast(tensor, 0, async_op=dist.get_rank() == 0)\n"
        "dist.destroy_process_group()\n"
        "assert tensor[-1] == 7\n"
    )
    python(*TORCHRUN, "leaves.py")


@pytest.mark.parametrize(
    ("before", "call", "variables", "expected"),
    [
        ("", "register('absent')", {}, "UnavailableError.*absent"),
        ("", "register('sim')", {"POLYDEV_SIM_DEVICES": "0"}, "UnavailableError.*sim"),
        ("", "register('sim', 'meta')", {}, "InvalidArgumentError.*give `name`"),
        ("", "register('sim')", {"CXX": "absent++"}, "UnavailableError.*no compiler 'absent"),
        ("", "register('sim')", {"CXX": "false"}, "cannot compile"),
        ("torch.__version__ = '2.4.0'", "register", {}, "UnsupportedError.*2.4.0.*needs 2.13"),
    ],
)
def test_a_failure_is_named_and_leaves_torch_working(before, call, variables, expected):
    program = f"""
        import re, torch
        {before}
        try:
            import polydev.torch
            polydev.torch.{call}
        except polydev.Error as error:
            assert re.search({expected!r}, repr(error)), error
            print(torch.ones(2).sum().item(), torch._C._get_privateuse1_backend_name())
    """
    cache = str(Path("cache").resolve())
    assert script(program, XDG_CACHE_HOME=cache, **variables) == "2.0 privateuseone\n"


def test_the_compiled_adapter_is_cached():
    for variables in ({}, {"CXX": "false"}):
        output = script(
            "import polydev.torch; print(polydev.torch.register('cpu'))", timeout=600, **variables
        )
        assert output == "polydev_cpu\n"


def test_the_manuals_examples():
    device, group = blocks(ROOT / "docs/frameworks.md", "python")
    assert python("-c", device).startswith("tensor([2., 2., 2.], device='sim:1')")
    Path("group.py").write_text(group)
    assert python(*TORCHRUN, "group.py").count("2.0") == 2
