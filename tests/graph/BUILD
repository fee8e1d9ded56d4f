load("//tools/build:defs.bzl", "api_test")

api_test(
    name = "capture_test",
    data = ["//examples:graph"],
)

api_test(name = "random_test")

api_test(name = "property_test")
