load("//tools/build:defs.bzl", "core_layer", "unit_test")

core_layer(
    name = "validate",
    visibility = [
        "//core/allocator:__pkg__",
        "//core/api:__pkg__",
        "//core/collective:__pkg__",
        "//core/graph:__pkg__",
        "//core/kernel:__pkg__",
        "//core/memory:__pkg__",
        "//core/stream:__subpackages__",
    ],
    deps = [
        "//core/base",
        "//core/device",
    ],
)

unit_test(
    name = "order_test",
    deps = [":validate"],
)
