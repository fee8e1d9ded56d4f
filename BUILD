load("//tools/build:defs.bzl", "tree")

exports_files(
    [
        "README.md",
        "docs/vendors.md",
    ],
    visibility = ["//tests:__subpackages__"],
)

# What `./dev install` installs. Tests, benchmarks and the demo run on it too.
tree(
    name = "tree",
    files = {
        "//backends/cpu:libpolydev_cpu.so": "lib/polydev",
        "//backends/sim:libpolydev_sim.so": "lib/polydev",
        "//backends/sim:polydev/sim.h": "include",
        "//core:libpolydev.so.1": "lib",
        "//core/include:headers": "include",
        "//plugin_api:headers": "include",
        "//tools/cli:polydev": "bin",
    },
    visibility = ["//visibility:public"],
)
