cc_library(
    name = "place",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//core/api:__pkg__",
        "//core/device:__pkg__",
        "//core/registry:__pkg__",
    ],
    deps = ["//core/base"],
)
