"""Precompiles common_headers.h for one set of compiler options."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def _pch_impl(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain, requested_features = ctx.features, unsupported_features = ctx.disabled_features)
    used = cc_common.merge_compilation_contexts(compilation_contexts = [dep[CcInfo].compilation_context for dep in ctx.attr.deps])

    # The compiler takes NAME.gch for NAME if the options agree, and otherwise reads NAME.
    header = ctx.actions.declare_file("%s/tessera_%s.h" % (ctx.label.name, ctx.label.name))
    compiled = ctx.actions.declare_file(header.basename + ".gch", sibling = header)
    ctx.actions.expand_template(template = ctx.file._source, output = header)
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
        system_include_directories = used.system_includes,
        use_pic = True,
    )
    action = {"action_name": "c++-compile", "feature_configuration": features}
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(**action),
        arguments = cc_common.get_memory_inefficient_command_line(variables = variables, **action) +
                    ["-x", "c++-header", header.path, "-MD", "-MF", "/dev/null", "-o", compiled.path],
        inputs = depset([header], transitive = [used.headers, toolchain.all_files]),
        outputs = [compiled],
        env = {"PATH": "/usr/bin:/bin"},
        mnemonic = "PrecompileHeader",
    )
    own = cc_common.create_compilation_context(headers = depset([header, compiled]), quote_includes = depset([header.dirname]))
    return [CcInfo(compilation_context = cc_common.merge_compilation_contexts(compilation_contexts = [own, used]))]

precompiled_header = rule(
    implementation = _pch_impl,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "_source": attr.label(default = ":common_headers.h", allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
