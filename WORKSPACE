workspace(name = "polydev")

load("//tools/build:python.bzl", "python")
load("//tools/build:sdks.bzl", "sdks")

python(name = "python")

sdks(name = "sdks")
