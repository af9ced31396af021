load("//tools/rules:cc.bzl", "tessera_cc_library")

exports_files([
    ".clang-tidy",
    "README.md",
    "docs/ops.md",
    "environment.yml",
    "tools/env.sh",
])

# The public surface. None of these holds a CUDA or a Protobuf type.
filegroup(
    name = "public_headers",
    srcs = [
        "tessera.h",
        "//autodiff:function.h",
        "//autodiff:function_cache.h",
        "//autodiff:tape.h",
        "//autodiff:variable.h",
        "//collective:collective.h",
        "//collective:group.h",
        "//config:cluster.h",
        "//config:config.h",
        "//config:device_spec.h",
        "//config:machine.h",
        "//config:plan.h",
        "//config:tf_config.h",
        "//config:units.h",
        "//device:platform.h",
        "//device:stream.h",
        "//ops:operand.h",
        "//ops:ops.h",
        "//runtime:attrs.h",
        "//runtime:context.h",
        "//runtime:device_scope.h",
        "//runtime:dtype.h",
        "//runtime:half.h",
        "//runtime:kernel.h",
        "//runtime:op_def.h",
        "//runtime:shape.h",
        "//runtime:stats_report.h",
        "//runtime:tensor.h",
    ],
)

# Its users see the public headers and no others.
tessera_cc_library(
    name = "tessera",
    hdrs = [":public_headers"],
    implementation_deps = [
        "//autodiff",
        "//collective",
        "//collective/job",
    ],
    visibility = ["//visibility:public"],
    deps = ["@tessera_env//:absl"],
)
