load("//tools/build:defs.bzl", "vendor_backend")

vendor_backend(
    name = "gloo",
    deps = ["//backends/common:hook"],
)
