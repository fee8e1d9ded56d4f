workspace(name = "polydev")

load("//tools/build:dependencies.bzl", "polydev_dependencies")
load("//tools/build:python.bzl", "python")

polydev_dependencies()

python(name = "python")
