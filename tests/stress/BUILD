load("//tools/build:defs.bzl", "api_test")

api_test(name = "stress_test")

api_test(
    name = "hook_faults_test",
    data = ["//examples:demo"],
    deps = ["//backends/sim:config"],
)

cc_binary(
    name = "join",
    srcs = ["join.cc"],
    deps = ["//core/include"],
)

api_test(
    name = "handshake_test",
    data = [":join"],
)
