load("//tools/build:defs.bzl", "api_tests", "program")

program(
    name = "careless_exit",
    testonly = True,
    srcs = ["careless_exit.cc"],
    linkopts = ["-pthread"],
    deps = ["//core/include"],
)

api_tests(
    special = {
        "fork_test": dict(
            # What the parent's other threads own looks leaked in a child.
            env = {"LSAN_OPTIONS": "detect_leaks=0"},
            # The thread sanitizer kills a child that starts a thread after a multi-threaded fork.
            tags = ["no_tsan"],
        ),
        "exit_test": dict(
            data = [":careless_exit"],
            # No driver is called at exit, so what is in use then is never freed.
            env = {"LSAN_OPTIONS": "detect_leaks=0"},
        ),
    },
)
