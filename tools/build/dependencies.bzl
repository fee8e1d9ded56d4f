"""What a WORKSPACE calls before it builds Polydev's library."""

load(":sdks.bzl", "sdks")

def polydev_dependencies():
    """Finds the vendors' headers on this machine. It downloads nothing."""
    sdks(name = "polydev_sdks")
