load("//tools/build:defs.bzl", "core_layer", "unit_test")

# It keeps no state, so the tools may link it beside the core library.
core_layer(
    name = "text",
    visibility = [
        "//core/base:__pkg__",
        "//tests/fuzz:__pkg__",
        "//tools:__subpackages__",
    ],
)

unit_test(
    name = "printable_test",
    deps = [":text"],
)
