load("//tools/build:defs.bzl", "api_tests", "program", "test_library")

package(default_testonly = True)

test_library(
    name = "support",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    deps = [
        "//tests/support:product",
        "//tests/vendors:drivers",
    ],
)

program(
    name = "exiting",
    srcs = ["exiting.c"],
    linkopts = ["-pthread"],
    deps = ["//core/include"],
)

api_tests(
    special = {
        "exit_test": {
            "data": [":exiting"],
            # No driver is called at exit, so what is in use then is never freed.
            "env": {"LSAN_OPTIONS": "detect_leaks=0"},
        },
    },
    deps = [":support"],
)
