load("//tools/build:defs.bzl", "library", "program")

library(
    name = "timing",
    hdrs = ["timing.h"],
    visibility = ["//tools:__subpackages__"],
)

program(
    name = "mpi",
    srcs = ["mpi.cc"],
    visibility = ["//tools/bench:__pkg__"],
    deps = [
        ":timing",
        "@polydev_sdks//:mpi",
    ],
)
