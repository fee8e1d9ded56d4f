cc_library(
    name = "timing",
    hdrs = ["timing.h"],
    visibility = ["//tools:__subpackages__"],
)

cc_binary(
    name = "mpi",
    srcs = ["mpi.cc"],
    visibility = ["//tools/bench:__pkg__"],
    deps = [
        ":timing",
        "@polydev_sdks//:mpi",
    ],
)
