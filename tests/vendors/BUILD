load("@polydev_sdks//:found.bzl", "CUDA_TOOLKIT")
load("//tools/build:defs.bzl", "api_test")

package(default_testonly = True)

cc_library(
    name = "drivers",
    srcs = ["drivers.cc"],
    hdrs = ["drivers.h"],
    data = [
        "//backends/cuda:libpolydev_cuda.so",
        "//backends/level_zero:libpolydev_level_zero.so",
        "//backends/opencl:libpolydev_opencl.so",
        "//backends/rocm:libpolydev_rocm.so",
        "//tests/drivers:libamdhip64.so.5",
        "//tests/drivers:libamdhip64.so.7",
        "//tests/drivers:libcuda.so.1",
        "//tests/drivers:libnccl.so.2",
        "//tests/drivers:librccl.so.1",
        "//tests/drivers:libze_simulated.so",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//tests/support:product",
        "//tools/sample",
    ],
)

api_test(
    name = "conform_test",
    data = ["//examples:demo"],
    # Each case is a process, which costs too much under a sanitizer.
    tags = ["no_sanitizer"],
    deps = [
        ":drivers",
        "//tests/conform:report",
    ],
)

api_test(
    name = "behaviour_test",
    deps = [":drivers"],
)

api_test(
    name = "framework_test",
    deps = [
        ":drivers",
        "@polydev_sdks//:cuda",
    ],
)

# These load libraries that were built without a sanitizer, and that leak.
api_test(
    name = "absent_test",
    tags = ["no_sanitizer"],
    deps = [
        ":drivers",
        "//tests/support:json",
    ],
)

api_test(
    name = "opencl_test",
    data = ["//examples:demo"],
    tags = ["no_sanitizer"],
    deps = [
        ":drivers",
        "//tests/conform:report",
    ],
)

api_test(
    name = "package_test",
    data = ["//:archive"],
    tags = ["no_sanitizer"],
    deps = [":drivers"],
)

api_test(
    name = "toolkit_test",
    data = ["//backends/common:draw_ptx"],
    env = {"CUDA_TOOLKIT": CUDA_TOOLKIT},
    tags = ["no_sanitizer"],
    target_compatible_with = [] if CUDA_TOOLKIT else ["@platforms//:incompatible"],
    deps = [":drivers"],
)
