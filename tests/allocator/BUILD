load("//tools/build:defs.bzl", "api_test")

api_test(name = "reuse_test")

api_test(name = "pages_test")

api_test(name = "shortage_test")

api_test(name = "statistics_test")

api_test(name = "property_test")
