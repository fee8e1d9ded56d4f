filegroup(
    name = "headers",
    srcs = glob(["polydev/**"]),
    visibility = ["//:__pkg__"],
)

# What frameworks and tools compile against. It links nothing: the library is opened at run time.
cc_library(
    name = "include",
    hdrs = [":headers"],
    linkopts = ["-ldl"],
    strip_include_prefix = "/core/include",
    visibility = [
        "//core:__subpackages__",
        "//examples:__subpackages__",
        "//python:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = ["//plugin_api"],
)
