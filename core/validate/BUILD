cc_library(
    name = "validate",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//core/api:__pkg__",
        "//core/kernel:__pkg__",
        "//core/memory:__pkg__",
        "//core/stream:__pkg__",
    ],
    deps = [
        "//core/base",
        "//core/device",
    ],
)
