load("//tools/build:defs.bzl", "polydev_plugin")

polydev_plugin(
    name = "null",
    srcs = ["null_plugin.c"],
    visibility = ["//tests:__subpackages__"],
)

cc_binary(
    name = "bench",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    data = [
        ":libpolydev_null.so",
        "//:tree",
    ],
    linkopts = [
        "-lbenchmark",
        "-pthread",
    ],
    deps = [
        "//core/include",
        "//tools/replay",
        "@sdks//:vma",
    ],
)
