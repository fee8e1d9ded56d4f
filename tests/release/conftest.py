import os

from session import pytest_terminal_summary, scratch_folder  # noqa: F401

os.environ |= {"POLYDEV_SIM_DEVICES": "2"}
