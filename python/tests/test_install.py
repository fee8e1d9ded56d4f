"""Each way of installing, into a clean environment outside the checkout."""

import shutil
import sys
from pathlib import Path

import pytest
from programs import ROOT, run

CHECK = """
import polydev, pathlib
tree = pathlib.Path(polydev.__file__).parent
assert tree.is_relative_to(pathlib.Path.cwd()), tree
for name in ["include/polydev/plugin.h", "lib/polydev/libpolydev_cuda.so", "_core.pyi", "py.typed"]:
    assert (tree / name).exists(), name
print(polydev.to_tensor([1, 2], place="sim:1").numpy())
"""


def checkout():
    return ROOT


def wheel():
    run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT, timeout=1800)
    return next(Path("dist").glob("polydev-*-linux_*.whl"))


def repository():
    for name in run("git", "-C", ROOT, "ls-files", "-co", "--exclude-standard").splitlines():
        if (ROOT / name).exists():
            Path("copy", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path("copy", name))
    git = ["git", "-C", "copy", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run(*git, *step)
    return f"git+{Path('copy').resolve().as_uri()}"


@pytest.mark.parametrize("source", [checkout, wheel, repository])
def test_pip_installs_everything(source, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python"]
    run(*pip, "install", "--no-compile", source(), timeout=1800)
    assert run("env/bin/python", "-c", CHECK) == "[1 2]\n"
    assert run("env/bin/polydev", "place", "sim:1") == "sim:1\n"
