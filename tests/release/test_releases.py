"""What was built or stored with a release works with this one."""

import json
import struct
from pathlib import Path

import pytest
from abi import RELEASES, TREE
from programs import run

import polydev

FIRST = RELEASES[0]


def build(release, *plugin_flags):
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-I", release / "include"]
    if release != FIRST:
        flags.append(
            "-Wno-missing-field-initializers"
        )  # The plugin lists a table's hooks by position.
    run(
        "cc",
        *flags,
        *plugin_flags,
        "-shared",
        "-fPIC",
        FIRST / "plugin.c",
        "-o",
        "libpolydev_kept.so",
    )
    run("cc", *flags, FIRST / "client.c", "-o", "client", "-ldl")
    return {
        "POLYDEV_LIBRARY": str(TREE / "lib/libpolydev.so.1"),
        "POLYDEV_PLUGIN_PATH": str(Path.cwd()),
        "POLYDEV_BACKENDS": "sim,kept",
    }


def capabilities(variables):
    devices = json.loads(run(TREE / "bin/polydev", "list", "--json", **variables))["devices"]
    return next(device["capabilities"] for device in devices if device["backend"] == "kept")


@pytest.mark.parametrize(
    ("release", "flags"),
    [
        *(pytest.param(release, [], id=release.name) for release in RELEASES),
        pytest.param(RELEASES[-1], ["-DLONGER_TABLES"], id="longer_tables"),
    ],
)
def test_its_plugin_and_client_run(release, flags):
    variables = build(release, *flags)
    assert [capabilities(variables)[name] for name in ("stream", "fill")] == ["native"] * 2
    for place in ("kept:0", "sim:1", "cpu"):
        assert run("./client", place, **variables) == f"{place}: 7 7 6627e8d5, 256 bytes\n"


def test_a_table_with_a_later_flag_is_left_unused():
    variables = build(FIRST, "-DSTREAM_FLAGS=1")
    assert capabilities(variables)["stream"] == "emulated"
    assert run("./client", "kept", **variables).startswith("kept:0: 7 7")


@pytest.mark.parametrize("place", ["cpu", "sim:0"])
def test_its_random_state_gives_the_same_values(place):
    polydev.device.set_rng_state((FIRST / "random.state").read_bytes(), place)
    expected = [float.fromhex(word) for word in (FIRST / "random.txt").read_text().split()]
    assert struct.unpack("8f", polydev.rand([8], place=place).numpy()) == tuple(expected)


def test_its_trace_replays_whole():
    report = run(
        TREE / "bin/polydev", "replay", FIRST / "allocations.trace", "--device", "sim", "--json"
    )
    assert json.loads(report)["peak_live"] == 4 * (1000 + 3_000_000 + 5)
