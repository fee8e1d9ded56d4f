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
        "//tools/bench/collectives:timing",
        "//tools/conform",
        "//tools/launch",
        "//tools/replay",
    ],
)
