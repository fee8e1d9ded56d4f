load("@polydev_sdks//:found.bzl", "CUDA_TOOLKIT")
load("//tools/build:defs.bzl", "api_tests", "test_library")

package(default_testonly = True)

test_library(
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

api_tests(
    special = {
        "conform_test": dict(
            data = ["//examples:demo"],
            # Each case is a process, which costs too much under a sanitizer.
            tags = ["no_sanitizer"],
            deps = [
                "//tests/conform:report",
            ],
        ),
        "framework_test": dict(
            deps = [
                "@polydev_sdks//:cuda",
            ],
        ),
        # These load libraries that were built without a sanitizer, and that leak.
        "absent_test": dict(
            tags = ["no_sanitizer"],
        ),
        "opencl_test": dict(
            data = ["//examples:demo"],
            tags = ["no_sanitizer"],
            deps = [
                "//tests/conform:report",
            ],
        ),
        "package_test": dict(
            data = ["//:archive"],
            tags = ["no_sanitizer"],
        ),
        "toolkit_test": dict(
            data = ["//backends/common:draw_ptx"],
            env = {"CUDA_TOOLKIT": CUDA_TOOLKIT},
            tags = ["no_sanitizer"],
            target_compatible_with = [] if CUDA_TOOLKIT else ["@platforms//:incompatible"],
        ),
    },
    deps = [":drivers"],
)
