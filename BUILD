load("@tessera_env//:prefix.bzl", "PREFIX")
load("//tools/rules:cc.bzl", "tessera_cc_library")

exports_files([
    ".ci/run",
    ".clang-tidy",
    "environment.yml",
    "tools/env.sh",
])

filegroup(
    name = "manual",
    srcs = ["README.md"] + glob(["docs/*.md"]),
    visibility = ["//tests/docs:__pkg__"],
)

# The public surface. None of these holds a CUDA or a Protobuf type.
filegroup(
    name = "public_headers",
    srcs = [
        "tessera.h",
        "testing.h",
        "train.h",
        "//autodiff:function.h",
        "//autodiff:function_cache.h",
        "//autodiff:tape.h",
        "//autodiff:variable.h",
        "//base:version.h",
        "//capi:tessera.h",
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
        "//embed:allocator.h",
        "//embed:faults.h",
        "//embed:interchange.h",
        "//embed:profiler.h",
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
        "//train:batch.h",
        "//train:callback.h",
        "//train:devices.h",
        "//train:idx.h",
        "//train:layers.h",
        "//train:loader.h",
        "//train:logger.h",
        "//train:model.h",
        "//train:module.h",
        "//train:optimizer.h",
        "//train:parameter.h",
        "//train:precision.h",
        "//train:replica.h",
        "//train:safetensors.h",
        "//train:strategy.h",
        "//train:trainer.h",
    ],
)

# Its users see the public headers and no others.
tessera_cc_library(
    name = "tessera",
    hdrs = [":public_headers"],
    implementation_deps = [
        "//autodiff",
        "//capi",
        "//collective",
        "//collective/job",
        "//train",
    ],
    visibility = ["//visibility:public"],
    deps = ["@tessera_env//:absl"],
)

PACKAGED = [
    "//cli:tessera",
    "//tools/dist:libtessera.so",
    "//ops/cpu:libtessera_blas.so",
    "LICENSE",
    ":public_headers",
]

genrule(
    name = "dist",
    srcs = PACKAGED + [
        "//tools/dist:files",
        "//tools/dist:pack.sh",
    ],
    outs = ["tessera.tar.gz"],
    cmd = "$(location //tools/dist:pack.sh) $@ '%s' " % PREFIX + " ".join(["$(locations %s)" % label for label in PACKAGED]),
    visibility = ["//visibility:public"],
)
