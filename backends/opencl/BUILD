load("//tools/build:defs.bzl", "vendor_backend")

vendor_backend(
    name = "opencl",
    deps = ["//backends/common:driver"],
)
