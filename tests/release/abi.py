"""Describes the two C ABIs. `./dev freeze` runs this to store a release's description."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from programs import run

import polydev

TREE = Path(polydev.__file__).parent
RELEASES = sorted(
    Path(__file__).parent.glob("[0-9]*.[0-9]*"),
    key=lambda path: [int(part) for part in path.name.split(".")],
)
LIBRARIES = {"core": "lib/libpolydev.so.1", "plugin": "lib/polydev/libpolydev_cpu.so"}


def includes(folder):
    return "".join(
        f"#include <{path.relative_to(folder)}>\n" for path in sorted(folder.rglob("*.h"))
    )


def types_in(node):
    """abidiff cannot see the types behind `get_table`, or compare a later release with an earlier."""
    name = node.get("name", "")
    if not name.startswith("polydev_"):
        return {}
    if node["kind"] in ("FunctionDecl", "TypedefDecl"):
        return {f"type of {name}": node["type"]["qualType"]}
    fields = [inner for inner in node.get("inner", []) if inner["kind"] == "FieldDecl"]
    return {f"type of {name}.{field['name']}": field["type"]["qualType"] for field in fields}


def layout(folder):
    """Each size, offset, type, constant and name in those headers, as `{what: value}`."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "probe.c")
        source.write_text(includes(folder))
        tree = run("clang-22", "-I", folder, "-Xclang", "-ast-dump=json", "-fsyntax-only", source)
        numbers, types = {}, {}
        for node in json.loads(tree)["inner"]:
            types |= types_in(node)
            members = [(inner["kind"], inner.get("name", "")) for inner in node.get("inner", [])]
            numbers |= {name: name for _, name in members if name.startswith("POLYDEV_")}
            fields = [name for kind, name in members if kind == "FieldDecl"]
            if fields and node.get("name", "").startswith("polydev_"):
                name = node["name"]
                grows = fields[0] == "size"
                numbers[f"{'least size' if grows else 'size'} of {name}"] = f"sizeof({name})"
                for field in fields:
                    numbers[f"offset of {name}.{field}"] = f"offsetof({name}, {field})"
                    numbers[f"size of {name}.{field}"] = f"sizeof((({name}*)0)->{field})"
        numbers |= {name: name for name in ("POLYDEV_FOREVER", "POLYDEV_NO_DEVICE")}
        prints = "".join(f'printf("%lld\\n", (long long)({text}));' for text in numbers.values())
        source.write_text(f"{includes(folder)}int main(void) {{ {prints} }}")
        run("cc", "-I", folder, source, "-o", Path(scratch, "probe"))
        values = dict(zip(numbers, run(Path(scratch, "probe")).split(), strict=True))
        macros = run("cc", "-I", folder, "-E", "-dM", source)
    texts = re.findall(r'#define (POLYDEV_(?:TABLE|FORMAT|LIBRARY)_\w+) (".*")', macros)
    return values | types | dict(sorted(texts))


def broken_pins(release, folder):
    """What those headers have changed of a release's layout. A sized struct may grow."""
    now = layout(folder)
    pins = dict(line.split(" = ") for line in (release / "layout.txt").read_text().splitlines())
    return [
        what
        for what, value in pins.items()
        if now.get(what) != value
        and not (what.startswith("least") and int(now.get(what, 0)) > int(value))
    ]


def exports(library):
    names = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    return sorted(set(names) - {"_edata", "_end", "__bss_start"})


def differences(description, library):
    """What abidiff reports, or nothing."""
    options = [
        "--no-architecture",
        "--ignore-soname",
        "--exported-interfaces-only",
        "--fail-no-debug-info",
    ]
    result = subprocess.run(
        ["abidiff", *options, description, library], capture_output=True, text=True, check=False
    )
    assert result.returncode & 3 == 0, result.stdout + result.stderr
    return result.stdout if result.returncode != 0 else ""


def freeze(release):
    for earlier in RELEASES:
        if (earlier / "layout.txt").exists() and (broken := broken_pins(earlier, TREE / "include")):
            sys.exit(f"This breaks release {earlier.name}: {', '.join(broken)}")
    if (release / "layout.txt").exists():
        sys.exit(f"Release {release.name} is frozen already; raise the version in types.h")
    shutil.copytree(
        TREE / "include",
        release / "include",
        ignore=shutil.ignore_patterns("*.hpp", "cxx"),
        copy_function=shutil.copyfile,
    )
    pins = layout(TREE / "include")
    (release / "layout.txt").write_text("".join(f"{what} = {pins[what]}\n" for what in pins))
    (release / "exports.txt").write_text("\n".join(exports(TREE / LIBRARIES["core"])) + "\n")
    options = [
        "--no-architecture",
        "--no-corpus-path",
        "--no-comp-dir-path",
        "--no-show-locs",
        "--no-elf-needed",
    ]
    options += ["--exported-interfaces-only", "--drop-undefined-syms"]
    for name, library in LIBRARIES.items():
        (release / f"{name}.abi").write_text(run("abidw", *options, TREE / library))


if __name__ == "__main__":
    freeze(Path(__file__).with_name(polydev.__version__.rpartition(".")[0]))
