load("//tools/build:defs.bzl", "unit_test")

cc_library(
    name = "replay",
    srcs = [
        "player.cc",
        "trace.cc",
    ],
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = ["//core/include"],
)

unit_test(
    name = "trace_test",
    deps = [":replay"],
)
