load("//tools/build:defs.bzl", "UNOPTIMISED")
load(":precompile.bzl", "precompiled_header")

package(
    default_testonly = True,
    default_visibility = ["//:__subpackages__"],
)

cc_library(
    name = "main",
    srcs = [
        "fuzz.cc",
        "main.cc",
        "system.cc",
    ],
    hdrs = [
        "fuzz.h",
        "system.h",
    ],
    linkopts = [
        "-lgmock",
        "-lgtest",
        "-pthread",
    ],
)

cc_library(
    name = "product",
    srcs = [
        "every_device.cc",
        "product.cc",
    ],
    hdrs = [
        "every_device.h",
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

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
)

cc_library(
    name = "reference",
    srcs = ["reference.cc"],
    hdrs = ["reference.h"],
    deps = ["//plugin_api"],
)

precompiled_header(
    name = "precompiled",
    copts = UNOPTIMISED,
    headers = [
        "algorithm",
        "array",
        "atomic",
        "chrono",
        "filesystem",
        "functional",
        "gtest/gtest.h",
        "map",
        "memory",
        "mutex",
        "numeric",
        "optional",
        "random",
        "set",
        "span",
        "sstream",
        "string",
        "thread",
        "vector",
    ],
)
