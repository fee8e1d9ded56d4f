load("//tools/build:defs.bzl", "api_test")

package(default_testonly = True)

cc_library(
    name = "ranks",
    srcs = ["ranks.cc"],
    hdrs = ["ranks.h"],
    data = ["//backends/gloo:libpolydev_gloo.so"],
    deps = [
        "//tests/support:product",
        "//tests/support:reference",
        "//tests/vendors:drivers",
    ],
)

[api_test(
    name = name,
    deps = [":ranks"],
) for name in ("faults_test", "native_test", "operations_test", "property_test", "start_test")]

# These take gigabytes, or start programs that were built without a sanitizer.
api_test(
    name = "launch_test",
    data = ["//examples:data_parallel"],
    tags = ["no_sanitizer"],
    deps = [
        ":ranks",
        "//tests/support:json",
    ],
)

api_test(
    name = "large_test",
    tags = ["no_sanitizer"],
    deps = [":ranks"],
)
