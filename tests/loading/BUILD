load("//tools/build:defs.bzl", "api_test")

api_test(name = "places_test")

api_test(name = "plugins_test")

api_test(
    name = "fork_test",
    # What the parent's other threads own looks leaked in a child.
    env = {"LSAN_OPTIONS": "detect_leaks=0"},
    # The thread sanitizer kills a child that starts a thread after a multi-threaded fork.
    tags = ["no_tsan"],
)

api_test(
    name = "exit_test",
    data = [":careless_exit"],
    # No driver is called at exit, so what is in use then is never freed.
    env = {"LSAN_OPTIONS": "detect_leaks=0"},
)

cc_binary(
    name = "careless_exit",
    testonly = True,
    srcs = ["careless_exit.cc"],
    linkopts = ["-pthread"],
    deps = ["//core/include"],
)
