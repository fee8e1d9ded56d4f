load("//tools/build:defs.bzl", "core_layer")

core_layer(
    name = "graph",
    visibility = [
        "//core/api:__pkg__",
        "//core/random:__pkg__",
    ],
    deps = [
        "//core/allocator",
        "//core/base",
        "//core/device",
        "//core/memory",
        "//core/stream",
        "//core/validate",
    ],
)
