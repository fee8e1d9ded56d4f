load("//tools/build:defs.bzl", "UNOPTIMISED", "library", "test_library")
load(":precompile.bzl", "precompiled_header")

package(
    default_testonly = True,
    default_visibility = ["//:__subpackages__"],
)

test_library(
    name = "main",
    srcs = [
        "main.cc",
        "system.cc",
    ],
    hdrs = [
        "system.h",
    ],
    linkopts = [
        "-lgmock",
        "-lgtest",
        "-pthread",
    ],
)

library(
    name = "product",
    srcs = [
        "every_device.cc",
        "product.cc",
    ],
    hdrs = [
        "every_device.h",
        "file_size_limit.h",
        "product.h",
    ],
    data = ["//tests/plugins"],
    deps = [
        ":main",
        "//backends/sim:driver_header",
        "//core/include",
    ],
    alwayslink = True,
)

test_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
)

library(
    name = "reference",
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    deps = ["//plugin_api"],
)

STANDARD = [
    "algorithm",
    "array",
    "atomic",
    "chrono",
    "condition_variable",
    "deque",
    "filesystem",
    "functional",
    "map",
    "memory",
    "mutex",
    "numeric",
    "optional",
    "set",
    "span",
    "sstream",
    "string",
    "thread",
    "unordered_map",
    "variant",
    "vector",
]

precompiled_header(
    name = "precompiled",
    copts = UNOPTIMISED,
    headers = STANDARD + [
        "gtest/gtest.h",
        "random",
    ],
)

# For the product, under the sanitizers.
precompiled_header(
    name = "standard",
    testonly = False,
    headers = STANDARD,
)
