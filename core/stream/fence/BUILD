load("//tools/build:defs.bzl", "core_layer", "unit_test")

# Points in a stream, and the failures that come before them.
core_layer(
    name = "fence",
    visibility = ["//core/stream:__subpackages__"],
    deps = [
        "//core/base",
        "//core/device",
    ],
)

unit_test(
    name = "past_test",
    deps = [":fence"],
)
