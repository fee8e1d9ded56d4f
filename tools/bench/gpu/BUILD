load("@polydev_sdks//:found.bzl", "FOUND")

BACKENDS = [name for name in [
    "cuda",
    "level_zero",
    "opencl",
    "rocm",
] if name in FOUND]

cc_binary(
    name = "polydev-bench",
    srcs = [
        "main.cc",
        "raw.cc",
        "raw.h",
    ] + ["raw_%s.cc" % name for name in BACKENDS],
    # The archive carries Google Benchmark.
    linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
    visibility = ["//:__pkg__"],
    deps = [
        "//core/include",
        "//tools/bench:figures",
        "//tools/sample",
    ] + ["@polydev_sdks//:" + name for name in BACKENDS],
)
