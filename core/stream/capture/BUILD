load("//tools/build:defs.bzl", "core_layer")

core_layer(
    name = "capture",
    visibility = ["//core/stream:__pkg__"],
    deps = [
        "//core/base",
        "//core/stream/sink",
    ],
)
