load("//tools/build:defs.bzl", "core_layer")

core_layer(
    name = "collective",
    visibility = ["//core/api:__pkg__"],
    deps = [
        "//core/base",
        "//core/device",
        "//core/include",
        "//core/memory",
        "//core/place",
        "//core/registry",
        "//core/stream",
        "//core/validate",
    ],
)
