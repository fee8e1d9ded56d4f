package(default_visibility = ["//tests:__subpackages__"])

exports_files([
    "demo.c",
    "hello.cc",
])

cc_binary(
    name = "demo",
    srcs = ["demo.c"],
    deps = ["//core/include"],
)

cc_binary(
    name = "hello",
    srcs = ["hello.cc"],
    deps = ["//core/include"],
)
