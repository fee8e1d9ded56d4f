"""Makes a backend a custom device of PaddlePaddle, for CUSTOM_DEVICE_ROOT=DIR."""

import argparse
import importlib.util
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from polydev import _adapters
from polydev._errors import Error, UnavailableError


def _find_paddle() -> tuple[Path, str]:
    # Importing it would load the adapters that are already there.
    spec = importlib.util.find_spec("paddle")
    if spec is None or spec.origin is None:
        raise UnavailableError("PaddlePaddle is not installed; pip install paddlepaddle")
    root = Path(spec.origin).parent
    found = re.search(r"full_version\s*=\s*'(.*)'", (root / "version/__init__.py").read_text())
    version = found[1] if found else "of an unknown version"
    _adapters.require_version("PaddlePaddle", version, (3, 3))
    return root, version


def _install(backend: str, folder: Path, operators: list[Path]) -> str:
    backend, name = _adapters.find_backend(backend)
    root, version = _find_paddle()
    texts = {"BACKEND": backend, "TYPE": name, "CORE": str(_adapters.LIBRARY)}
    flags = [f"-DPOLYDEV_PADDLE_{key}={json.dumps(text)}" for key, text in texts.items()]
    flags += [f"-DPOLYDEV_PADDLE_DEVICE={name}", "-DPADDLE_WITH_CUSTOM_DEVICE"]
    flags += ["-isystem", str(root / "include")]
    # A symbol that is left open would break Paddle's import.
    flags += [str(root / "libs" / f"lib{part}.so") for part in ("phi", "phi_core", "common")]
    flags += ["-Wl,-z,defs", f"-Wl,-rpath,{root / 'libs'}"]
    sources = sorted(Path(__file__).with_name("native").glob("*.cc"))
    with tempfile.TemporaryDirectory() as scratch:
        if operators:  # They may include anything, so no cache could tell when they have changed.
            flags = [*map(str, operators), *flags, *shlex.split(os.environ.get("LDFLAGS", ""))]
            built = Path(scratch, "adapter.so")
            _adapters.compile_to(built, f"paddle-{version}", sources, flags)
        else:
            built = _adapters.build(f"paddle-{version}", sources, flags)
        folder.mkdir(parents=True, exist_ok=True)
        # A running program may have the old file mapped.
        partial = Path(shutil.copy(built, folder / f"{name}.partial"))
    partial.replace(folder / f"libpaddle_polydev_{backend}.so")
    return name


def main() -> None:
    """Runs the command."""
    parser = argparse.ArgumentParser(prog="python -m polydev.paddle", description=__doc__)
    parser.add_argument("backend", metavar="BACKEND")
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument(
        "--operators",
        metavar="FILE",
        type=Path,
        nargs="+",
        default=[],
        help="C++ sources of kernels that run on the device; LDFLAGS links their libraries",
    )
    args = parser.parse_args()
    try:
        name = _install(args.backend, args.folder, args.operators)
    except (Error, OSError) as error:
        print(f"polydev.paddle: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ValueError) else 1)
    print(f"With CUSTOM_DEVICE_ROOT={args.folder.resolve()}, Paddle has the device {name!r}")


if __name__ == "__main__":
    main()
