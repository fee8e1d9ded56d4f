load("//tools/build:defs.bzl", "api_test")

api_test(
    name = "commands_test",
    deps = ["//tests/support:json"],
)

api_test(
    name = "replay_test",
    deps = ["//tests/support:json"],
)
