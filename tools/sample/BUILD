load("//tools/build:defs.bzl", "library")

library(
    name = "sample",
    srcs = ["sample.cc"],
    hdrs = ["sample.h"],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = ["//core/include"],
)
