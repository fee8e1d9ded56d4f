load("//tools/build:defs.bzl", "core_layer")

core_layer(
    name = "trace",
    visibility = [
        "//core/api:__pkg__",
        "//core/stream:__subpackages__",
    ],
    deps = [
        "//core/base",
        "//core/place",
    ],
)
