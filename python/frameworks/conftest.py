import os
from pathlib import Path

import pytest
from programs import python, run
from session import pytest_terminal_summary, scratch_folder  # noqa: F401

os.environ |= {
    "POLYDEV_SIM_DEVICES": "2",
    "POLYDEV_SIM_DELAY": "50us",
    "POLYDEV_BACKENDS": "cpu,sim,acme",
    "POLYDEV_TIMEOUT": "60",
    "OMP_NUM_THREADS": "1",
}


@pytest.fixture(scope="session", params=["sim", "acme"])
def backend(request, tmp_path_factory):
    if request.param == "acme":
        folder = tmp_path_factory.mktemp("plugins") / "acme"
        python("-m", "polydev", "new-plugin", "acme", folder)
        run("make", "-C", folder)
        os.environ["POLYDEV_PLUGIN_PATH"] = str(folder)
    return request.param


@pytest.fixture
def cases(backend):
    """Runs one of the files of cases here, in processes that have that backend alone."""

    def start(name, *launcher, **variables):
        options = ["-q", "--tb=short", "--noconftest", "-W", "ignore"]
        arguments = ["-m", "pytest", *options, Path(__file__).with_name(name)]
        return python(*launcher, *arguments, timeout=600, BACKEND=backend, **variables)

    return start
