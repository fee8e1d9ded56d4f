load("//tools/build:defs.bzl", "core_layer", "unit_test")

# The layers above stream reach these headers through //core/stream.
core_layer(
    name = "queue",
    visibility = ["//core/stream:__subpackages__"],
    deps = [
        "//core/base",
        "//core/device",
        "//core/registry",
        "//core/validate",
    ],
)

[unit_test(
    name = file[:-len(".cc")],
    deps = [":queue"],
) for file in glob(["*_test.cc"])]
