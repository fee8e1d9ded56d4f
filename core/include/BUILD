load("//tools/build:defs.bzl", "library")

filegroup(
    name = "headers",
    srcs = glob(["polydev/**"]),
    visibility = ["//:__pkg__"],
)

# What frameworks and tools compile against. It links nothing: the library is opened at run time.
library(
    name = "include",
    hdrs = [":headers"],
    linkopts = ["-ldl"],
    strip_include_prefix = "/core/include",
    visibility = ["//visibility:public"],
    deps = ["//plugin_api"],
)
