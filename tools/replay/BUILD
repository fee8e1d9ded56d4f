load("//tools/build:defs.bzl", "library", "unit_test")

library(
    name = "replay",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//core/include",
        "//core/text",
    ],
)

[unit_test(
    name = file.removesuffix(".cc"),
    deps = [":replay"],
) for file in glob(["*_test.cc"])]
