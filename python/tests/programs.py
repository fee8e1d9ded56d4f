"""Runs programs in processes of their own."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run(*command, timeout=120, **variables):
    result = subprocess.run(
        [str(word) for word in command],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-5000:]
    return result.stdout


def attempt(*arguments, timeout=120, **variables):
    """Runs Python, and returns the result even of a failure."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def python(*args, ranks=0, **variables):
    launch = [sys.executable, "-m", "polydev", "launch", "-n", ranks, "--label", "--"]
    return run(*(launch if ranks else []), sys.executable, *args, **variables)


def script(text, **options):
    Path("script.py").write_text("import polydev\n" + textwrap.dedent(text))
    return python("script.py", **options)


def blocks(page, language):
    """A page's code of one language."""
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
