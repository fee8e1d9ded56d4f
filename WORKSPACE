workspace(name = "polydev")

load("//tools/build:sdks.bzl", "sdks")

sdks(name = "sdks")
