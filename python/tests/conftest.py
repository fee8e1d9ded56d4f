import gc
import os

import pytest
from hypothesis import settings

# No result depends on this machine's drivers.
os.environ |= {"POLYDEV_SIM_DEVICES": "2", "POLYDEV_BACKENDS": "cpu,sim", "POLYDEV_TIMEOUT": "60"}
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(params=["cpu", "sim:1"])
def place(request):
    import polydev  # noqa: PLC0415

    gc.collect()
    with polydev.device_guard(request.param) as chosen:
        yield chosen


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_terminal_summary(terminalreporter):
    passed, *others = (
        len(terminalreporter.stats.get(key, [])) for key in ("passed", "failed", "error", "skipped")
    )
    terminalreporter.write_line(f"pytest: {passed} passed, {sum(others)} failed")
