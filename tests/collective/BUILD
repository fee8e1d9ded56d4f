load("//tools/build:defs.bzl", "api_tests", "test_library")

package(default_testonly = True)

test_library(
    name = "ranks",
    srcs = ["ranks.cc"],
    hdrs = ["ranks.h"],
    data = ["//backends/gloo:libpolydev_gloo.so"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//tests/support:product",
        "//tests/support:reference",
        "//tests/vendors:drivers",
    ],
)

api_tests(
    special = {
        # These take gigabytes, or start programs that were built without a sanitizer.
        "launch_test": dict(
            data = ["//examples:data_parallel"],
            tags = ["no_sanitizer"],
        ),
        "large_test": dict(
            # Its loops run over gigabytes.
            copts = ["-O1"],
            tags = [
                "no_sanitizer",
                "resources:memory:9000",
            ],
        ),
    },
    deps = [":ranks"],
)
