"""Bazel's own packages declare licences; nothing here reads them."""

def license(name, **_kwargs):
    native.filegroup(name = name)
