load("//tools/build:defs.bzl", "core_layer", "unit_test")

# What runs a stream's operations: a plugin's stream, or a thread.
core_layer(
    name = "executor",
    visibility = ["//core/stream:__subpackages__"],
    deps = [
        "//core/base",
        "//core/device",
        "//core/registry",
        "//core/stream/fence",
        "//core/stream/queue",
        "//core/validate",
    ],
)

unit_test(
    name = "record_list_test",
    deps = [":executor"],
)
