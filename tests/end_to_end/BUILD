load("//tools/build:defs.bzl", "api_tests")

api_tests(
    special = {
        "demo_test": dict(
            data = ["//examples:demo"],
        ),
        "installed_test": dict(
            data = [
                "//:README.md",
                "//examples:demo.c",
                "//examples:hello.cc",
            ],
            # Its programs are built without a sanitizer, and could not load a library that has one.
            tags = ["no_sanitizer"],
        ),
    },
)
