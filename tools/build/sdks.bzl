"""Finds the optional SDKs' headers. What needs a missing one is left out of the build."""

# Each SDK's headers.
_SDKS = {
    "vma": ["vma/vk_mem_alloc.h", "vulkan/vulkan.h"],
}

_SYSTEM = "/usr/include"

def _folders(ctx):
    folders = [folder for folder in ctx.getenv("POLYDEV_SDK_PATH", "").split(":") if folder]
    return folders + ["/usr/local/include", _SYSTEM]

def _find(ctx, folders, header):
    for folder in folders:
        path = ctx.path(folder + "/" + header)
        ctx.watch(path)
        if path.exists:
            return folder
    return None

def _sdks_impl(ctx):
    folders = _folders(ctx)
    rules = ['package(default_visibility = ["//visibility:public"])']
    found = []
    for name, headers in _SDKS.items():
        places = {header: _find(ctx, folders, header) for header in headers}
        missing = [header for header, folder in places.items() if not folder]
        if missing:
            message = "%s is in none of %s" % (missing[0], ", ".join(folders))
            if ctx.getenv("POLYDEV_REQUIRE_SDKS"):
                fail(message)
            print("Leaving out what needs the SDK '%s': %s" % (name, message))  # buildifier: disable=print
            rules.append('cc_library(name = "%s", target_compatible_with = ["@platforms//:incompatible"])' % name)
            continue
        found.append(name)

        # A folder may hold much else, which must not shadow the system's headers.
        for top, folder in {header.split("/")[0]: folder for header, folder in places.items()}.items():
            if folder != _SYSTEM:
                ctx.symlink(folder + "/" + top, "%s/include/%s" % (name, top))
        rules.append('cc_library(name = "{0}", hdrs = glob(["{0}/include/**"]), includes = ["{0}/include"])'.format(name))
    ctx.file("BUILD", "\n".join(rules) + "\n")
    ctx.file("found.bzl", "FOUND = %s\n" % found)

sdks = repository_rule(
    doc = "Has a cc_library for each SDK, and in found.bzl the list FOUND of those that are there.",
    implementation = _sdks_impl,
    local = True,
)
