"""Whole programs that use PyTorch: installing, the manual's examples, Ctrl-C and exit."""

import json
import shutil
import textwrap
from pathlib import Path

import pytest
from installing import TORCHRUN
from programs import ROOT, attempt, blocks, python, run, script

import polydev


def test_an_operator_moves_onto_the_device(backend):
    example, tree = ROOT / "examples/frameworks/torch_relu", Path(polydev.__file__).parent
    run("c++", "-shared", "-fPIC", "-I", tree / "include", f"{example}.cc", "-o", "relu.so")
    assert python(f"{example}.py", backend, "./relu.so", POLYDEV_TRACE="trace") == "[0.0, 2.0]\n"
    assert "relu" in json.dumps(json.loads(Path("trace").read_text()))


def on_two_ranks(program, **variables):
    """The standard error of the two ranks."""
    Path("ranks.py").write_text(
        "import time, torch, polydev.torch, torch.distributed as dist\n"
        "polydev.torch.register('sim')\n"
        "dist.init_process_group('polydev')\n"
        "rank = dist.get_rank()\n" + textwrap.dedent(program)
    )
    result = attempt(*TORCHRUN, "ranks.py", **variables)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_exit_does_not_wait_for_a_rank_that_never_sends():
    said = on_two_ranks("dist.irecv(torch.zeros(1), 1 - rank)", POLYDEV_TIMEOUT="1000")
    for rank in range(2):
        assert said.count(f"rank {rank} has exited without sending") == 1


def test_a_rank_finishes_its_collectives_before_it_leaves():
    program = """
        tensor = torch.full([1 << 22], 7 - rank)
        time.sleep(rank)
        dist.broadcast(tensor, 0, async_op=rank == 0)
        dist.destroy_process_group()
        assert tensor[-1] == 7
    """
    assert "polydev:" not in on_two_ranks(program)


def test_exit_finishes_what_was_started_and_reports_the_rest():
    program = """
        lonely, unread, read = dist.new_group(), dist.new_group(), dist.new_group()
        try:
            dist.all_reduce(torch.ones(1 + rank), group=read)
        except RuntimeError:
            pass
        if rank == 0:
            dist.isend(torch.ones(1), 1, lonely)
            dist.all_reduce(torch.ones(3), group=unread, async_op=True)
            dist.isend(torch.full([1 << 22], 5), 1)
            dist.broadcast(torch.full([2, 2], 7, device="sim").t(), 0, async_op=True)
        else:
            time.sleep(1)  # Rank 0 has reached its exit.
            sent, spread = torch.zeros(1 << 22, dtype=int), torch.zeros(4, dtype=int, device="sim")
            dist.recv(sent, 0)
            dist.broadcast(spread, 0)
            assert (sent[-1].item(), spread[-1].item()) == (5, 7)
            try:
                dist.all_reduce(torch.ones(4), group=unread)
            except RuntimeError:
                pass
    """
    said = on_two_ranks(program, POLYDEV_TIMEOUT="4")
    reports = [line for line in said.splitlines() if line.startswith("polydev:")]
    assert len(reports) == 2, said
    assert "the count is 3 on rank 0" in reports[0]
    assert "had not finished" in reports[1]


def test_a_wait_for_a_device_ends_by_ctrl_c_or_on_another_thread_by_the_timeout():
    program = """
        import concurrent.futures, os, signal, threading, pytest, torch, polydev.torch
        polydev.torch.register("sim")
        tensor = torch.empty(4, device="sim")
        polydev.zeros([4], place="sim")
        stream = torch.sim.current_stream()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for wait in (tensor.cpu, torch.sim.synchronize, stream.synchronize,
                     stream.record_event().synchronize):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait()
        print(concurrent.futures.ThreadPoolExecutor().submit(tensor.cpu).exception())
    """
    assert "0.5 s" in script(program, POLYDEV_SIM_FAULTS="fill:hang", POLYDEV_TIMEOUT="0.5")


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


def test_the_compiled_adapter_is_cached_whatever_the_packages_path():
    program = "import polydev.torch; print(polydev.torch.register('cpu'), polydev.__file__)"
    assert script(program, timeout=600).startswith("polydev_cpu ")
    shutil.copytree(Path(polydev.__file__).parent, "polydev")
    assert script(program, CXX="false") == f"polydev_cpu {Path.cwd()}/polydev/__init__.py\n"


def test_the_manuals_examples():
    device, group = blocks(ROOT / "docs/frameworks.md", "python")
    assert python("-c", device).startswith("tensor([2., 2., 2.], device='sim:1')")
    Path("group.py").write_text(group)
    assert python(*TORCHRUN, "group.py").count("2.0") == 2
