import gc
import os

import pytest
from hypothesis import settings
from session import pytest_terminal_summary, scratch_folder  # noqa: F401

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
