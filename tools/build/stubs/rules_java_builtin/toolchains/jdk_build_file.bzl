"""Bazel's implicit WORKSPACE loads this; the project has no Java."""

JDK_BUILD_TEMPLATE = ""
