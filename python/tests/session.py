"""What the package's tests and the adapters' share."""

import pytest


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_terminal_summary(terminalreporter):
    passed, *others = (
        len(terminalreporter.stats.get(key, [])) for key in ("passed", "failed", "error", "skipped")
    )
    terminalreporter.write_line(f"pytest: {passed} passed, {sum(others)} failed")
