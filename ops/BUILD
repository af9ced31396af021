load("@tessera_cuda//:config.bzl", "HAS_CUDNN")
load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:cuda.bzl", "if_cuda")
load("//tools/rules:layers.bzl", "layer_visibility")
load(":kernels.bzl", "family_kernels")

package(default_visibility = layer_visibility("ops"))

# Generated kernels include these.
exports_files(glob(["elementwise/*.h"]) + ["rows/layer_norm.h"])

# Each folder with an ops.cc is a family. That and its *_ops.cc define its ops. Its other
# files are kernels and lowerings.
FAMILIES = [path.split("/")[0] for path in glob(["*/ops.cc"])]

# Execute, and the names that it knows.
tessera_cc_library(
    name = "ops",
    srcs = [
        "execute.cc",
        "registry.cc",
    ] + glob(["by_name/*.cc"]),
    hdrs = ["by_name/define.h"],
    deps = [":composite"],
)

# The functions that are made of other ops.
tessera_cc_library(
    name = "composite",
    srcs = glob(["composite/*.cc"]),
    hdrs = glob(["composite/*.h"]),
    deps = [":primitives"],
)

# The ops that have kernels.
tessera_cc_library(
    name = "primitives",
    srcs = ["shape_rules.cc"] + glob([
        "*/ops.cc",
        "*/*_ops.cc",
    ]),
    hdrs = glob([
        "*.h",
        "*/*ops.h",
    ]),
    implementation_deps = [
        ":lowerings",
        "//runtime:tensor_impl",
        "@tessera_env//:pfr",
    ] + [family + "_cpu" for family in FAMILIES] + if_cuda([family + "_cuda" for family in FAMILIES]),
    local_defines = if_cuda(["TESSERA_WITH_CUDA"]),
    deps = [
        "//device:stablehlo",
        "//include:ops",
        "//runtime",
    ] + [family + "_shared" for family in FAMILIES],
)

# The ops in StableHLO, for the devices of plug-ins.
tessera_cc_library(
    name = "lowerings",
    srcs = glob(["*/*lowering.cc"]),
    hdrs = glob(["*/*lowering.h"]) + ["movement/strided_ops.h"],
    deps = [
        "//device:stablehlo",
        "//include:runtime",
    ] + [family + "_shared" for family in FAMILIES],
)

# What the families' kernels share.
tessera_cc_library(
    name = "support",
    srcs = glob(["support/*.cc"]),
    hdrs = glob(
        ["support/*.h"],
        exclude = ["support/cpu_*"],
    ),
    deps = [
        "//base:for_kernels",
        "//include:kernel",
    ],
)

tessera_cc_library(
    name = "cpu_support",
    hdrs = glob(["support/cpu_*"]),
    deps = ["@tessera_env//:hwy"],
)

tessera_cc_library(
    name = "cuda_support",
    hdrs = glob(["support/*.cuh"]),
)

TILED_PRODUCTS = [
    ":elementwise_cpu",
    "//ops/libraries:onednn",
]

KERNEL_OPTIONS = {
    "attention": {"cpu_deps": TILED_PRODUCTS},
    "convolution": {
        "cpu_deps": ["//ops/libraries:onednn"],
        "cuda_deps": ["//ops/libraries:cudnn"],
        "left_out": ["cuda_absent.cc" if HAS_CUDNN else "cuda_cudnn.cc"],
    },
    "matmul": {"cpu_deps": TILED_PRODUCTS},
    "sequence": {"cpu_deps": ["//device"]},
}

[family_kernels(
    name = family,
    cpu_deps = KERNEL_OPTIONS.get(family, {}).get("cpu_deps", []),
    cuda_deps = KERNEL_OPTIONS.get(family, {}).get("cuda_deps", []),
    left_out = KERNEL_OPTIONS.get(family, {}).get("left_out", []),
) for family in FAMILIES]
