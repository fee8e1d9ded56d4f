"""Builds and loads the adapter's C++ part."""

import atexit
import functools
import importlib.util
import os
import sysconfig
from pathlib import Path
from types import ModuleType

import torch

from polydev import _adapters


def flags() -> list[str]:
    """How code is compiled against the installed PyTorch."""
    root = Path(torch.__file__).parent
    found = [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    # Conda's builds keep their headers in the environment's own folder.
    home = root if (root / "include/ATen").exists() else Path(sysconfig.get_config_var("prefix"))
    for folder in (home / "include", root / "include", sysconfig.get_path("include")):
        found += ["-isystem", str(folder)]
    return [*found, f"-L{root / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"]


@functools.cache
def load() -> ModuleType:
    """The module, which shares the package's core."""
    sources = sorted(Path(__file__).with_name("native").glob("*.cc"))
    path = _adapters.build(f"torch-{torch.__version__}", sources, flags())
    spec = importlib.util.spec_from_file_location("polydev_torch", path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.open_core(os.fsencode(_adapters.LIBRARY))
    atexit.register(module.stop_lanes)
    return module
