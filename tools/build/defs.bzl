"""The project's kinds of target."""

# Random numbers must have the same bits on every processor, whichever workspace builds them.
_EXACT = ["-ffp-contract=off"]

def shared_object(name, version_script, copts = [], linkopts = [], **kwargs):
    """A shared object that exports only what `version_script` lists, and leaves no symbol open."""
    native.cc_binary(
        name = name,
        additional_linker_inputs = [version_script],
        copts = copts + _EXACT,
        linkopts = linkopts + [
            "-Wl,-soname," + name,
            "-Wl,--version-script=$(location %s)" % version_script,
            "-Wl,-z,defs",
        ],
        linkshared = True,
        **kwargs
    )

def polydev_plugin(name, deps = [], **kwargs):
    """The plugin `libpolydev_<name>.so`."""
    shared_object(
        name = "libpolydev_%s.so" % name,
        version_script = "//tools/build:plugin.lds",
        deps = deps + ["//plugin_api"],
        **kwargs
    )

def vendor_backend(name, deps):
    """The plugin made of all of its folder's sources, compiled against the SDK of the same name."""
    polydev_plugin(
        name = name,
        srcs = native.glob(["*.cc", "*.h"]),
        visibility = ["//:__pkg__", "//tests:__subpackages__"],
        deps = deps + ["@polydev_sdks//:" + name],
    )

def core_layer(name, **kwargs):
    """One layer of the core: all of its folder's sources but the tests."""
    native.cc_library(
        name = name,
        srcs = native.glob(["*.cc"], exclude = ["*_test.cc"]),
        hdrs = native.glob(["*.h"]),
        # Reading two fields as one vector stalls when they have just been written one by one.
        copts = _EXACT + ["-fno-tree-slp-vectorize"],
        **kwargs
    )

def unit_test(name, deps, **kwargs):
    """The GoogleTest cases of `<name>.cc`, each in a process of its own."""
    native.cc_test(
        name = name,
        size = "small",
        srcs = [name + ".cc"],
        deps = deps + ["//tests/support:main"],
        **kwargs
    )

def api_test(name, data = [], deps = [], **kwargs):
    """Like `unit_test`, for cases that load the installed tree as a framework would."""
    native.cc_test(
        name = name,
        size = "medium",
        srcs = [name + ".cc"],
        data = data + ["//:tree"],
        deps = deps + [
            "//tests/support:main",
            "//tests/support:product",
        ],
        **kwargs
    )

def _copy(ctx, source, path):
    output = ctx.actions.declare_file(ctx.label.name + "/" + path)
    ctx.actions.run_shell(
        inputs = [source],
        outputs = [output],
        arguments = [source.path, output.path],
        command = 'cp "$1" "$2"',
        mnemonic = "CopyIntoTree",
    )
    return output

def _tree_impl(ctx):
    outputs = []
    for target, folder in ctx.attr.files.items():
        for source in target.files.to_list():
            # Headers keep their place below polydev/; every other file lands directly in `folder`.
            below = source.basename
            if folder == "include":
                below = source.path[source.path.rindex("/polydev/") + 1:]
            outputs.append(_copy(ctx, source, folder + "/" + below))
    return DefaultInfo(files = depset(outputs), runfiles = ctx.runfiles(outputs))

tree = rule(
    doc = "Lays files out in folders. They are copies, since the core looks beside its real file.",
    implementation = _tree_impl,
    attrs = {"files": attr.label_keyed_string_dict(allow_files = True)},
)

def _merged_folder_impl(ctx):
    outputs = []
    for source in ctx.files.srcs:
        prefix = [start for start in ctx.attr.strip if source.short_path.startswith(start)][0]
        outputs.append(_copy(ctx, source, ctx.attr.folder + "/" + source.short_path.removeprefix(prefix)))
    return DefaultInfo(files = depset(outputs))

merged_folder = rule(
    doc = "Copies files into `folder`, each without the first prefix in `strip` that its path has.",
    implementation = _merged_folder_impl,
    attrs = {"folder": attr.string(), "srcs": attr.label_list(allow_files = True), "strip": attr.string_list()},
)
