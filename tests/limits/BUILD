load("//tools/build:defs.bzl", "api_test")

api_test(
    name = "limits_test",
    deps = ["//tests/support:json"],
)
