cc_library(
    name = "kernel",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//core/api:__pkg__"],
    deps = [
        "//core/base",
        "//core/device",
        "//core/memory",
        "//core/stream",
        "//core/validate",
    ],
)
