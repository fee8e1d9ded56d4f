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

# For backends on a vendor's driver.
cc_library(
    name = "driver",
    srcs = glob(["driver/*.cc"]) + [
        "image.cc",
        "library.cc",
        "pins.cc",
    ],
    hdrs = glob(["driver/*.h"]) + [
        "arguments.h",
        "image.h",
        "library.h",
        "pins.h",
        "pool.h",
    ],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
    deps = [
        ":hook",
        ":host_memory",
    ],
)

cc_library(
    name = "cuda_like",
    srcs = glob(["cuda_like/*.cc"]),
    hdrs = glob(["cuda_like/*.h"]),
    deps = [":driver"],
)
