load("//tools/build:defs.bzl", "vendor_backend")

vendor_backend(
    name = "rocm",
    deps = ["//backends/common:cuda_like"],
)
