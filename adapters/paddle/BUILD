load("//tools/build:defs.bzl", "merged_folder")

# polydev.paddle in the wheel. Its C++ is compiled on the user's machine, against the framework there.
merged_folder(
    name = "package",
    srcs = glob([
        "native/*",
        "python/*.py",
    ]),
    folder = "paddle",
    strip = [
        "adapters/paddle/python/",
        "adapters/paddle/",
    ],
    visibility = ["//python:__pkg__"],
)
