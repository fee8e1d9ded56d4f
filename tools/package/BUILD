exports_files(["polydev-report"])

# The version comes from types.h. libpolydev.so is a linker script, since a wheel cannot hold a link.
[genrule(
    name = "write_" + name,
    srcs = [
        name + ".in",
        "//plugin_api:polydev/types.h",
    ],
    outs = [name],
    cmd = """
        version=$$(sed -n 's/#define POLYDEV_VERSION "\\(.*\\)"/\\1/p' $(location //plugin_api:polydev/types.h))
        sed s/@VERSION@/$$version/ $(location %s.in) >$@
    """ % name,
    visibility = ["//:__pkg__"],
) for name in ("polydev.pc", "PolydevConfigVersion.cmake", "libpolydev.so")]

filegroup(
    name = "cmake",
    srcs = [
        "PolydevConfig.cmake",
        "PolydevConfigVersion.cmake",
    ],
    visibility = ["//:__pkg__"],
)
