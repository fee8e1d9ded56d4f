"""Follows docs/tutorial.md: its code, its commands and the results that it promises."""

import shutil
from pathlib import Path

import pytest
from abi import TREE
from programs import ROOT, blocks, run

PAGE = ROOT / "docs/tutorial.md"
SOURCE = Path("examples/tutorial.cc")


def follow(mark: str, then: str = "") -> str:
    """Runs the page's block of commands that contains `mark`. Returns its output and its errors."""
    (commands,) = (block for block in blocks(PAGE, "sh") if mark in block)
    return str(run("bash", "-e", "-c", f"exec 2>&1\n{commands.strip()} {then}", PREFIX=str(TREE)))


def follow_to_failure(mark: str) -> str:
    output = follow(mark, then='|| echo "status $?"')
    assert output.endswith("status 1\n"), output
    assert "\n10\n" not in output
    return output


@pytest.fixture(autouse=True)
def copy_of_the_source(scratch_folder: None) -> None:
    SOURCE.parent.mkdir()
    shutil.copyfile(ROOT / SOURCE, SOURCE)


def test_the_page_quotes_the_whole_program() -> None:
    # The parts cannot run alone, so they are not marked `cpp`, as the other pages' fragments are.
    _title, unquoted = SOURCE.read_text().split("\n", 1)
    for part in blocks(PAGE, r"c\+\+"):
        assert part in unquoted
        unquoted = unquoted.replace(part, "", 1)
    assert not unquoted.strip()


def test_the_program_gives_the_results_on_the_page() -> None:
    (printed,) = blocks(PAGE, "text")
    assert follow("c++ ") == printed
    assert follow("POLYDEV_SIM_DEVICES").endswith(printed.replace("cpu", "sim:1"))
    assert "launch" in follow_to_failure("POLYDEV_SIM_FAULTS")


def test_validation_finds_the_missing_wait() -> None:
    SOURCE.write_text(SOURCE.read_text().replace("downloads.Wait(scaled);", ""))
    follow("c++ ")
    report = follow_to_failure("POLYDEV_VALIDATE")
    assert all(words in report for words in ("a race", "'copy'", "scale"))
