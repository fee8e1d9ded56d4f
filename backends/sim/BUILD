load("//tools/build:defs.bzl", "polydev_plugin")

exports_files(
    ["polydev/sim.h"],
    visibility = ["//:__pkg__"],
)

cc_library(
    name = "driver_header",
    hdrs = ["polydev/sim.h"],
    strip_include_prefix = "/backends/sim",
    visibility = ["//tests:__subpackages__"],
    deps = ["//plugin_api"],
)

cc_library(
    name = "hook_names",
    hdrs = ["config.h"],
    visibility = ["//tests:__subpackages__"],
)

polydev_plugin(
    name = "sim",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    linkopts = ["-pthread"],
    visibility = ["//:__pkg__"],
    deps = [
        ":driver_header",
        "//backends/common:hook",
        "//backends/common:host_memory",
        "//backends/common:host_module",
    ],
)
