package(default_visibility = ["//backends:__subpackages__"])

cc_library(
    name = "hook",
    srcs = ["hook.cc"],
    hdrs = ["hook.h"],
    deps = ["//plugin_api"],
)

cc_library(
    name = "host_memory",
    srcs = ["host_memory.cc"],
    hdrs = ["host_memory.h"],
    deps = [":hook"],
)

cc_library(
    name = "host_module",
    srcs = ["host_module.cc"],
    hdrs = ["host_module.h"],
    linkopts = ["-ldl"],
    deps = [
        ":hook",
        ":host_memory",
    ],
)
