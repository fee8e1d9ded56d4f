cc_library(
    name = "trace",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//core/api:__pkg__",
        "//core/stream:__pkg__",
    ],
    deps = [
        "//core/base",
        "//core/place",
    ],
)
