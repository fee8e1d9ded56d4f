load("//tools/build:defs.bzl", "core_layer", "unit_test")

core_layer(
    name = "stream",
    visibility = [
        "//core/allocator:__pkg__",
        "//core/api:__pkg__",
        "//core/collective:__pkg__",
        "//core/graph:__pkg__",
        "//core/kernel:__pkg__",
        "//core/memory:__pkg__",
        "//core/random:__pkg__",
    ],
    deps = [
        "//core/base",
        "//core/device",
        "//core/registry",
        "//core/trace",
        "//core/validate",
    ],
)

unit_test(
    name = "record_list_test",
    deps = [":stream"],
)
