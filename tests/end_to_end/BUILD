load("//tools/build:defs.bzl", "api_test")

api_test(
    name = "demo_test",
    data = ["//examples:demo"],
)

api_test(
    name = "installed_test",
    data = [
        "//:README.md",
        "//examples:demo.c",
        "//examples:hello.cc",
    ],
    # Its programs are built without a sanitizer, and could not load a library that has one.
    tags = ["no_sanitizer"],
)
