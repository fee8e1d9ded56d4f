load("//tools/build:defs.bzl", "api_tests", "test_library")

package(default_testonly = True)

test_library(
    name = "job",
    srcs = ["job.cc"],
    hdrs = ["job.h"],
    deps = ["//tests/support:product"],
)

api_tests(
    special = {
        # The tagged tests start programs that were built without a sanitizer.
        "label_test": dict(
            tags = ["no_sanitizer"],
            deps = [":job"],
        ),
        "labeller_test": dict(deps = ["//tools/launch"]),
        "rendezvous_test": dict(
            data = ["//backends/gloo:libpolydev_gloo.so"],
            tags = ["no_sanitizer"],
        ),
        "signals_test": dict(
            tags = ["no_sanitizer"],
            deps = [":job"],
        ),
        "timetable_test": dict(deps = ["//tools/launch"]),
    },
)
