load("//tools/build:defs.bzl", "api_tests")

api_tests()
