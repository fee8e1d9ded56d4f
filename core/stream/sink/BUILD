load("//tools/build:defs.bzl", "core_layer")

# Where a stream's calls go, and the sink that runs them.
core_layer(
    name = "sink",
    visibility = ["//core/stream:__subpackages__"],
    deps = [
        "//core/base",
        "//core/device",
        "//core/stream/executor",
        "//core/stream/fence",
        "//core/stream/queue",
        "//core/validate",
    ],
)
