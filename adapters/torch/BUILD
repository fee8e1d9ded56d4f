load("//tools/build:defs.bzl", "merged_folder")

# polydev.torch in the wheel. Its C++ is compiled on the user's machine, against the framework there.
merged_folder(
    name = "package",
    srcs = glob([
        "native/*",
        "python/*.py",
    ]),
    folder = "torch",
    strip = [
        "adapters/torch/python/",
        "adapters/torch/",
    ],
    visibility = ["//python:__pkg__"],
)
