load("//tools/build:defs.bzl", "shared_object")

shared_object(
    name = "libpolydev.so.1",
    # Its threads, exit handler and fork handler outlive any dlclose. Calls between its own
    # functions must not go to another copy of the library.
    linkopts = [
        "-Wl,-z,nodelete",
        "-Wl,-Bsymbolic",
    ],
    version_script = "exports.lds",
    visibility = [
        "//:__pkg__",
        "//python:__pkg__",
    ],
    deps = ["//core/api"],
)
