load("//tools/build:defs.bzl", "vendor_backend")

vendor_backend(
    name = "cuda",
    deps = ["//backends/common:cuda_like"],
)
