load("//tools/build:defs.bzl", "library", "shared_object")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

library(
    name = "engine",
    srcs = [
        "kernels.cc",
        "memory.cc",
        "queue.cc",
        "rules.cc",
    ],
    hdrs = [
        "kernels.h",
        "memory.h",
        "queue.h",
        "rules.h",
    ],
    linkopts = ["-pthread"],
    deps = ["//plugin_api"],
    alwayslink = True,
)

library(
    name = "cuda_like",
    srcs = ["cuda_like.cc"],
    hdrs = [
        "cuda_like.h",
        "services.h",
    ],
    deps = [":engine"],
    alwayslink = True,
)

shared_object(
    name = "libcuda.so.1",
    srcs = ["cuda.cc"],
    version_script = "exports.lds",
    deps = [
        ":cuda_like",
        "@polydev_sdks//:cuda",
    ],
)

[shared_object(
    name = "libamdhip64.so.%d" % major,
    srcs = ["hip.cc"],
    local_defines = ["HIP_MAJOR=%d" % major],
    version_script = "exports.lds",
    deps = [
        ":cuda_like",
        "@polydev_sdks//:rocm",
    ],
) for major in (5, 7)]

shared_object(
    name = "libze_simulated.so",
    srcs = glob(["level_zero*"]),
    version_script = "exports.lds",
    deps = [
        ":engine",
        "@polydev_sdks//:level_zero",
    ],
)

[shared_object(
    name = name,
    srcs = [
        "memory.h",
        "nccl.cc",
        "rules.cc",
        "rules.h",
        "services.h",
    ],
    linkopts = ["-ldl"],
    version_script = "exports.lds",
    deps = ["//tests/support:reference"],
) for name in ("libnccl.so.2", "librccl.so.1")]
