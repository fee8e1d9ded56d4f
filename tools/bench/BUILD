load("//tools/build:defs.bzl", "polydev_plugin")

polydev_plugin(
    name = "null",
    srcs = ["null_plugin.c"],
    visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "figures",
    srcs = ["figures.cc"],
    hdrs = ["figures.h"],
    linkopts = [
        "-lbenchmark",
        "-pthread",
    ],
    visibility = [":__subpackages__"],
)

cc_binary(
    name = "bench",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["figures.*"],
    ),
    data = [
        "calls.py",
        "torch_ranks.py",
        ":libpolydev_null.so",
        "//:tree",
        "//tools/bench/collectives:mpi",
    ],
    deps = [
        ":figures",
        "//core/include",
        "//tools/bench/collectives:timing",
        "//tools/replay",
        "@polydev_sdks//:vma",
    ],
)
