cc_library(
    name = "memory",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//core/api:__pkg__",
        "//core/kernel:__pkg__",
    ],
    deps = [
        "//core/base",
        "//core/device",
        "//core/registry",
        "//core/stream",
        "//core/validate",
    ],
)
