"""Builds a libFuzzer program, whichever compiler builds the rest of the project."""

_SourcesInfo = provider("The source files of a library and of all that it depends on.", fields = ["files"])

def _sources_impl(_target, ctx):
    below = getattr(ctx.rule.attr, "deps", []) + getattr(ctx.rule.attr, "srcs", [])
    return _SourcesInfo(files = depset(
        getattr(ctx.rule.files, "srcs", []),
        transitive = [target[_SourcesInfo].files for target in below if _SourcesInfo in target],
    ))

# A library's source may be a joined unit, so this also follows `srcs` to the rule that joins.
_sources = aspect(implementation = _sources_impl, attr_aspects = ["deps", "srcs"], apply_to_generating_rules = True)

def _fuzzer_impl(ctx):
    info = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    sources = depset(transitive = [dep[_SourcesInfo].files for dep in ctx.attr.deps]).to_list()
    instrumented = [source for source in sources if source.short_path in ctx.attr.instrumented]
    archives = [
        library.pic_static_library
        for linker_input in info.linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        if library.pic_static_library
    ]
    program = ctx.actions.declare_file(ctx.label.name)
    arguments = ctx.actions.args()
    arguments.add_all(["-std=c++20", "-O1", "-gline-tables-only", "-fsanitize=fuzzer,address,undefined"])
    arguments.add_all(["-fno-sanitize-recover=all", "-Wno-missing-field-initializers", "-I."])
    arguments.add_all(info.compilation_context.includes, before_each = "-I")
    arguments.add_all(ctx.attr.instrumented, before_each = "-include")

    # An archive of a joined unit defines the instrumented functions again. The first definition wins.
    arguments.add("-Wl,--allow-multiple-definition")
    arguments.add_all([ctx.file.src] + archives + ["-o", program])
    ctx.actions.run(
        executable = "clang++-22",
        arguments = [arguments],
        inputs = depset([ctx.file.src] + instrumented + archives, transitive = [info.compilation_context.headers]),
        outputs = [program],
        mnemonic = "BuildFuzzer",
        use_default_shell_env = True,
    )
    return DefaultInfo(executable = program)

fuzzer = rule(
    doc = """libFuzzer needs Clang's instrumentation. So Clang compiles `src` and the `instrumented`
    sources of `deps`, as one unit and with the sanitizers. The rest comes from the ordinary build.""",
    implementation = _fuzzer_impl,
    executable = True,
    attrs = {
        "deps": attr.label_list(aspects = [_sources], providers = [CcInfo]),
        "instrumented": attr.string_list(doc = "Paths from the project's root."),
        "src": attr.label(allow_single_file = [".cc"]),
    },
)
