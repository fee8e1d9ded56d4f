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

exports_files(
    ["polydev/philox.h"],
    visibility = ["//backends/common:__pkg__"],
)
