cc_library(
    name = "template",
    textual_hdrs = glob(["template/*"]),
)

cc_binary(
    name = "polydev",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//:__pkg__"],
    deps = [
        ":template",
        "//core/include",
        "//tools/conform",
        "//tools/replay",
    ],
)
