load("//tools/rules:layers.bzl", "layer_visibility")

# Every public header is in this folder, and none holds a CUDA or a Protobuf type. What one declares
# between its visibility pragmas is what libtessera.so exports. Those in tessera/internal/ are there
# for the others' templates, and are not for apps.
HEADERS = glob(["tessera/**/*.h"])

# Generated kernels include it.
exports_files(["tessera/runtime/half.h"])

filegroup(
    name = "files",
    srcs = HEADERS,
    visibility = ["//:__pkg__"],
)

cc_library(
    name = "all",
    hdrs = HEADERS,
    strip_include_prefix = "/include",
    visibility = [
        "//:__pkg__",
        "//embed/python:__pkg__",
    ],
    deps = [
        "@tessera_env//:absl",
        "@tessera_env//:pfr",
    ],
)

# All that a kernel sees. Kernels are slow to compile, so this stays small.
cc_library(
    name = "kernel",
    hdrs = [
        "tessera/device/stream.h",
        "tessera/internal/dtype_sets.h",
        "tessera/internal/dtype_table.h",
        "tessera/internal/fault_record.h",
        "tessera/internal/forward.h",
        "tessera/runtime/attrs.h",
        "tessera/runtime/dtype.h",
        "tessera/runtime/half.h",
        "tessera/runtime/kernel.h",
        "tessera/runtime/shape.h",
    ],
    strip_include_prefix = "/include",
    visibility = layer_visibility("device"),
    deps = ["@tessera_env//:absl"],
)

# Each layer's own headers, which only it and later layers may include.
[cc_library(
    name = layer,
    hdrs = glob(["tessera/" + pattern for pattern in patterns]),
    strip_include_prefix = "/include",
    visibility = layer_visibility(layer),
    deps = ["@tessera_env//:absl"] + deps,
) for layer, patterns, deps in [
    (
        "base",
        ["base/*.h"],
        [],
    ),
    (
        "config",
        ["config/*.h"],
        [],
    ),
    (
        "device",
        [
            "device/*.h",
            "runtime/op_def.h",
            "runtime/tensor.h",
        ],
        [":kernel"],
    ),
    (
        "runtime",
        [
            "runtime/*.h",
            "embed/faults.h",
            "embed/profiler.h",
        ],
        [],
    ),
    (
        "ops",
        ["ops/*.h"],
        [],
    ),
    (
        "collective",
        ["collective/*.h"],
        [],
    ),
    (
        "autodiff",
        [
            "autodiff/*.h",
            "internal/function_*.h",
            "internal/nested.h",
        ],
        ["@tessera_env//:pfr"],
    ),
    (
        "io",
        ["io/*.h"],
        [],
    ),
    (
        "train",
        [
            "train/*.h",
            "internal/any_*.h",
            "internal/batch_visitors.h",
        ],
        [],
    ),
    (
        "embed",
        [
            "embed/*.h",
            "capi/*.h",
        ],
        [],
    ),
]]
