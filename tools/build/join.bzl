"""Compiles several sources as one unit, which is about three times as fast; see join.awk."""

def _join_flag_impl(ctx):
    if ctx.build_setting_value not in ("none", "tests", "all"):
        fail("%s is '%s'; expected none, tests or all" % (ctx.label, ctx.build_setting_value))

join_flag = rule(implementation = _join_flag_impl, build_setting = config.string(flag = True))

def unit(name, srcs):
    """The file `<name>.joined.cc`, which holds all of `srcs`. Returns the file's name."""
    script = Label("//tools/build:join.awk")
    native.genrule(
        name = name + "_joined",
        srcs = srcs,
        outs = [name + ".joined.cc"],
        cmd = "LC_ALL=C awk -f $(location %s) $(SRCS) >$@" % script,
        tags = ["manual"],
        tools = [script],
    )
    return name + ".joined.cc"

def joinable(name, srcs):
    """A value for `srcs`, in which one unit replaces the C++ sources if `--//tools/build:join` says so.

    Args:
      name: the target's name.
      srcs: its sources and private headers.

    Returns:
      `srcs`, or a `select`.
    """
    sources = [file for file in srcs if file.endswith(".cc")]
    if len(sources) < 2:
        return srcs
    joined = [unit(name, sources)] + [file for file in srcs if file not in sources]
    is_product = not native.package_name().startswith(("tests/", "tools/bench"))
    return select({
        Label("//tools/build:join_none"): srcs,
        Label("//tools/build:join_all"): joined,
        "//conditions:default": srcs if is_product else joined,
    })
