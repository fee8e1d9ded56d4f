load("//tools/build:defs.bzl", "api_test")

api_test(name = "stream_test")

api_test(name = "memory_test")

api_test(name = "kernel_test")

api_test(name = "interop_test")

api_test(name = "errors_test")

api_test(name = "sim_test")

api_test(
    name = "hot_path_test",
    data = ["//tools/bench:libpolydev_null.so"],
    linkopts = ["-rdynamic"],
    # It replaces operator new, as they do.
    tags = ["no_sanitizer"],
)

api_test(
    name = "validate_test",
    data = ["//examples:demo"],
)

api_test(
    name = "trace_test",
    data = ["//examples:hello"],
    deps = ["//tests/support:json"],
)
