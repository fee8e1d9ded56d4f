"""Compiles a framework's adapter against the installed framework, once."""

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from polydev import _core
from polydev._errors import Error, UnavailableError, UnsupportedError

TREE = Path(__file__).resolve().parent
LIBRARY = TREE / "lib" / "libpolydev.so.1"

# Each framework has devices of its own under some of these names.
_TAKEN = {"cpu", "cuda", "dcu", "gpu", "hip", "hpu", "ipu", "mps", "mtia", "opencl", "xla", "xpu"}


def require_version(framework: str, version: str, oldest: tuple[int, int]) -> None:
    """Accepts that release and the later ones of its major version."""
    found = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
    if not oldest <= found < (oldest[0] + 1,):
        raise UnsupportedError(
            f"{framework} {version} is installed; Polydev needs {oldest[0]}.{oldest[1]} "
            f"or a later {oldest[0]}.x"
        )


def find_backend(backend: str) -> tuple[str, str]:
    """A backend's own name, and the name of its devices' type in a framework."""
    name = _core.describe(_core.Place(backend, 0))[5]
    return name, f"polydev_{name}" if name in _TAKEN else name


def build(name: str, sources: Sequence[Path], flags: Sequence[str]) -> Path:
    """The shared object made of those sources. `name` holds the framework's version."""
    digest = hashlib.sha256(repr([flags, str(TREE), *map(str, sources)]).encode())
    headers = [header for source in sources for header in source.parent.glob("*.h")]
    for path in sorted({*sources, *headers, *TREE.glob("include/**/*.h*")}):
        digest.update(path.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "polydev/adapters"
    built = cache / f"{name}-{digest.hexdigest()[:16]}.so"
    if built.exists():
        return built
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with built.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # A job's ranks all come at once.
            if not built.exists():
                compile_to(built, name, sources, flags)
    except OSError as error:
        raise UnavailableError(
            f"cannot build the adapter in {cache}: {error}; XDG_CACHE_HOME names another folder"
        ) from error
    return built


def compile_to(built: Path, name: str, sources: Sequence[Path], flags: Sequence[str]) -> None:
    """Like `build`, without the cache."""
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(compiler[0]) is None:
        raise UnavailableError(
            f"the adapter for {name} is compiled at its first use, but there is no compiler "
            f"{compiler[0]!r}; install g++, or set CXX"
        )
    print(f"polydev: compiling the adapter for {name}", file=sys.stderr)
    partial = built.with_suffix(".partial")
    # One unit, since nearly all of the time goes into the framework's headers.
    unit = "".join(f'#include "{source}"\n' for source in sources)
    options = ["-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,nodelete"]
    options += ["-I", str(TREE / "include"), "-o", str(partial), "-x", "c++", "-", "-x", "none"]
    result = subprocess.run(
        [*compiler, *options, *flags, "-ldl", "-pthread"],
        input=os.fsencode(unit),
        capture_output=True,
        check=False,
    )
    if result.returncode != 0:
        partial.unlink(missing_ok=True)
        said = result.stderr.decode(errors="replace")
        errors = re.findall(".*(?:error|undefined reference|cannot find).*", said)
        raise Error(f"cannot compile the adapter for {name}:\n" + "\n".join(errors[:20] or [said]))
    partial.replace(built)
