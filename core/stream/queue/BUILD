load("//tools/build:defs.bzl", "core_layer", "unit_test")

# How far a stream's work has come, and the objects that must outlive it.
core_layer(
    name = "queue",
    visibility = ["//core/stream:__subpackages__"],
    deps = [
        "//core/base",
        "//core/device",
        "//core/stream/fence",
    ],
)

unit_test(
    name = "timeline_test",
    deps = [":queue"],
)
