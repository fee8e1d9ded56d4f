load("//tools/build:defs.bzl", "library")

library(
    name = "launch",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-pthread"],
    visibility = [
        "//tests/launch:__pkg__",
        "//tools/cli:__pkg__",
    ],
    deps = ["//core/include"],
)
