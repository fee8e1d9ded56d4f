load("//tools/build:defs.bzl", "api_tests", "polydev_plugin")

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

api_tests(
    special = {
        "faults_test": dict(
            data = [":libpolydev_faulty.so"],
            # Its plugins crash, race and leak on purpose.
            tags = ["no_sanitizer"],
        ),
        "new_plugin_test": dict(
            data = ["//examples:demo"],
            # `make` builds without a sanitizer.
            tags = ["no_sanitizer"],
        ),
        "guide_test": dict(
            data = [
                "//:docs/vendors.md",
                "//examples/vendor",
            ],
            # It takes minutes there, and backends_test runs the same cases.
            tags = ["no_tsan"],
        ),
    },
    deps = [":report"],
)
