load("//tools/build:defs.bzl", "unit_test")

cc_library(
    name = "stream",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//core/api:__pkg__",
        "//core/kernel:__pkg__",
        "//core/memory:__pkg__",
    ],
    deps = [
        "//core/base",
        "//core/device",
        "//core/registry",
        "//core/trace",
        "//core/validate",
    ],
)

unit_test(
    name = "record_list_test",
    deps = [":stream"],
)
