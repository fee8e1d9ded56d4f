"""Fills a wheel with what Bazel builds."""

import os
import subprocess
import sys
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BazelHook(BuildHookInterface[Any]):
    """Runs `./dev site` for the interpreter that builds the wheel."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Builds into a folder that lasts as long as this object."""
        if version == "editable":
            raise RuntimeError("Polydev has no editable install; use pip install .")
        self._stage = tempfile.TemporaryDirectory()
        python = {
            "POLYDEV_PYTHON": sys.executable,
            "POLYDEV_PYTHON_PATH": os.pathsep.join(sys.path),
        }
        command = ["bash", os.path.join(self.root, "dev"), "site", self._stage.name]
        subprocess.run(command, env=os.environ | python, check=True)
        build_data["force_include"][os.path.join(self._stage.name, "polydev")] = "polydev"
        build_data.update(pure_python=False, infer_tag=True)
