import os
import re
import socket
import subprocess
import sys
from pathlib import Path

from programs import ROOT, blocks, python, run, script


def install(backend, *more):
    python("-m", "polydev.paddle", backend, "devices", *more, timeout=600)
    return {"CUSTOM_DEVICE_ROOT": str(Path("devices").resolve())}


def test_the_device(backend, cases):
    cases("paddle_device.py", **install(backend))


def test_collectives(backend):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        master = f"127.0.0.1:{probe.getsockname()[1]}"
    variables = install(backend) | {"PADDLE_DISTRI_BACKEND": "xccl", "PADDLE_XCCL_BACKEND": backend}
    launch = [
        "-m",
        "paddle.distributed.launch",
        "--devices=1,0",
        "--host=127.0.0.1",
        f"--master={master}",
    ]
    python(*launch, Path(__file__).with_name("paddle_ranks.py"), **variables)
    for rank in range(2):
        assert f"done on {backend}:{1 - rank}" in Path(f"log/workerlog.{rank}").read_text()


def test_an_operator_moves_onto_the_device(backend):
    variables = install(backend, "--operators", ROOT / "examples/frameworks/paddle_relu.cc")
    program = f"""
        import paddle
        paddle.set_device("{backend}")
        print(paddle.nn.functional.relu(paddle.to_tensor([-1.0, 2.0])).tolist())
    """
    assert script(program, POLYDEV_TRACE="trace", **variables) == "[0.0, 2.0]\n"
    assert '"relu"' in Path("trace").read_text()


def test_paddle_returns_its_cache_before_it_runs_out_of_memory():
    program = """
        import numpy, paddle
        paddle.set_device("sim")
        for megabytes in (60, 70, 110):
            try:
                print(paddle.to_tensor(numpy.zeros(megabytes << 20, numpy.uint8)).size >> 20)
            except MemoryError:
                print("too much")
    """
    assert script(program, POLYDEV_SIM_MEMORY="100MiB", **install("sim")) == "60\n70\ntoo much\n"


def attempt(*arguments, **variables):
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )


def test_paddle_imports_though_the_backend_has_gone():
    program = "import paddle; print(paddle.ones([2]).sum().item(), paddle.get_device())"
    result = attempt("-c", program, POLYDEV_SIM_DEVICES="0", **install("sim"))
    assert (result.returncode, result.stdout) == (0, "2.0 cpu\n")
    assert "Paddle goes without the device sim" in result.stderr


def test_a_failure_is_named():
    def error_of(backend, **variables):
        result = attempt(
            "-m", "polydev.paddle", backend, "devices", XDG_CACHE_HOME="cache", **variables
        )
        assert result.returncode == 1
        assert result.stderr.startswith("polydev.paddle: ")
        assert not Path("devices").exists()
        return result.stderr

    assert "absent" in error_of("absent")
    assert "no compiler 'absent++'" in error_of("sim", CXX="absent++")
    Path("paddle/version").mkdir(parents=True)
    Path("paddle/__init__.py").touch()
    Path("paddle/version/__init__.py").write_text("full_version = '2.6.2'")
    assert "2.6.2 is installed; Polydev needs 3.3" in error_of("sim")


def test_the_manuals_example():
    (commands,) = blocks(ROOT / "docs/frameworks.md", "sh")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    assert re.search(
        r"sim:1.*\[2\., 2\.\]", run("bash", "-e", "-c", commands, PATH=path), re.DOTALL
    )
