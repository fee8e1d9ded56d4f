filegroup(
    name = "headers",
    srcs = glob(["polydev/**/*.h"]),
    visibility = ["//:__pkg__"],
)

cc_library(
    name = "plugin_api",
    hdrs = [":headers"],
    strip_include_prefix = "/plugin_api",
    visibility = ["//visibility:public"],
)
