"""Finds the Python that POLYDEV_PYTHON names, with its headers and its nanobind."""

_PROBE = "import nanobind, sysconfig; print(sysconfig.get_path('include')); print(nanobind.__path__[0])"

_RULE = """cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob(["include/**/*.h", "nanobind/**/*.h"]),
    copts = ["-fno-strict-aliasing", "-w"],
    includes = ["include", "nanobind/include", "nanobind/ext/robin_map/include"],
    textual_hdrs = glob(["nanobind/src/*.cpp"]),
)"""

def _python_impl(ctx):
    python = ctx.getenv("POLYDEV_PYTHON", "")
    rule = 'cc_library(name = "nanobind", target_compatible_with = ["@platforms//:incompatible"])'
    ctx.file("stubgen.py")
    if python:
        found = ctx.execute([python, "-c", _PROBE], environment = {"PYTHONPATH": ctx.getenv("POLYDEV_PYTHON_PATH", "")})
        if found.return_code != 0:
            fail("POLYDEV_PYTHON is %s, which cannot import nanobind: %s" % (python, found.stderr))
        headers, nanobind = found.stdout.splitlines()
        if not ctx.path(headers + "/Python.h").exists:
            fail("%s has no Python.h; install Python's development files" % headers)
        ctx.watch(nanobind + "/include/nanobind/nanobind.h")
        ctx.symlink(headers, "include")
        ctx.symlink(nanobind, "nanobind")
        ctx.delete("stubgen.py")
        ctx.symlink(nanobind + "/stubgen.py", "stubgen.py")
        rule = _RULE
    ctx.file("BUILD", 'package(default_visibility = ["//visibility:public"])\nexports_files(["stubgen.py"])\n' + rule)
    ctx.file("found.bzl", "PYTHON = %r\n" % python)

python = repository_rule(
    doc = "Has the cc_library `nanobind`. Without the variable, what needs it is left out of the build.",
    implementation = _python_impl,
    local = True,
)
