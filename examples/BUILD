package(default_visibility = ["//tests:__subpackages__"])

exports_files([
    "demo.c",
    "hello.cc",
])

cc_binary(
    name = "demo",
    srcs = ["demo.c"],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//core/include"],
)

cc_binary(
    name = "hello",
    srcs = ["hello.cc"],
    deps = ["//core/include"],
)

cc_binary(
    name = "cublas",
    srcs = ["cublas.cc"],
    deps = [
        "//core/include",
        "@polydev_sdks//:cublas",
    ],
)

cc_binary(
    name = "graph",
    srcs = ["graph.cc"],
    deps = ["//core/include"],
)

cc_binary(
    name = "data_parallel",
    srcs = ["data_parallel.cc"],
    deps = ["//core/include"],
)
