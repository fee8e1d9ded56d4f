cc_library(
    name = "api",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//core:__pkg__"],
    deps = [
        "//core/base",
        "//core/device",
        "//core/include",
        "//core/kernel",
        "//core/memory",
        "//core/place",
        "//core/registry",
        "//core/stream",
        "//core/trace",
        "//core/validate",
    ],
    alwayslink = True,
)
