load("//tools/build:defs.bzl", "api_tests")

api_tests(
    special = {
        "capture_test": dict(
            data = ["//examples:graph"],
        ),
    },
)
