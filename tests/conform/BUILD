load("//tools/build:defs.bzl", "api_test", "polydev_plugin")

package(default_testonly = True)

cc_library(
    name = "report",
    hdrs = ["report.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//tests/support:json",
        "//tests/support:product",
    ],
)

polydev_plugin(
    name = "faulty",
    srcs = ["faulty.cc"],
    linkopts = ["-ldl"],
)

api_test(
    name = "backends_test",
    deps = [":report"],
)

api_test(
    name = "faults_test",
    data = [":libpolydev_faulty.so"],
    # Its plugins crash, race and leak on purpose.
    tags = ["no_sanitizer"],
    deps = [":report"],
)

api_test(
    name = "new_plugin_test",
    data = ["//examples:demo"],
    # `make` builds without a sanitizer.
    tags = ["no_sanitizer"],
    deps = [":report"],
)

api_test(
    name = "guide_test",
    data = [
        "//:docs/vendors.md",
        "//examples/vendor",
    ],
    # It takes minutes there, and backends_test runs the same cases.
    tags = ["no_tsan"],
    deps = [":report"],
)
