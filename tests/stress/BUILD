load("//tools/build:defs.bzl", "api_tests", "program")

program(
    name = "join",
    srcs = ["join.cc"],
    deps = ["//core/include"],
)

api_tests(
    special = {
        "hook_faults_test": dict(
            data = ["//examples:demo"],
            deps = ["//backends/sim:config"],
        ),
        "handshake_test": dict(
            data = [":join"],
        ),
    },
)
