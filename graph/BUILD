load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:cuda.bzl", "if_cuda")
load("//tools/rules:layers.bzl", "layer_visibility")
load(":embed_headers.bzl", "embed_headers")

package(default_visibility = layer_visibility("graph"))

ARITHMETIC = ["elementwise/%s.h" % each for each in [
    "arithmetic",
    "cast",
    "logic",
    "math",
    "unary",
]] + ["rows/layer_norm.h"]

embed_headers(
    name = "device_headers",
    headers = {"tessera/graph/" + path: path for path in glob(["codegen/device/*.cuh"])} |
              {"tessera/ops/" + path: "//ops:" + path for path in ARITHMETIC} |
              {"tessera/runtime/half.h": "//include:tessera/runtime/half.h"},
    texts = {
        "cmath": "",
        "cstdint": "",
        "cstring": "",
        "numbers": "",
        "tessera/ops/elementwise/map_op.h": '#include "tessera/graph/codegen/device/map_op.cuh"',
    },
)

tessera_cc_library(
    name = "passes",
    srcs = glob(["passes/*.cc"]) + ["graph.cc"],
    hdrs = glob(["passes/*.h"]) + ["graph.h"],
    deps = ["//ops"],
)

tessera_cc_library(
    name = "codegen",
    srcs = glob(["codegen/*.cc"]) + if_cuda(
        [
            "codegen/cuda/compiler.cc",
            "codegen/cuda/loader.cc",
            "codegen/cuda/tensor_maps.cc",
        ],
        ["codegen/cuda/absent.cc"],
    ),
    hdrs = glob(["codegen/**/*.h"]),
    implementation_deps = if_cuda([
        "//device:cuda",
        "@tessera_cuda//:headers",
    ]),
    optional_srcs = ["device_headers"],
    deps = [":passes"],
)

tessera_cc_library(
    name = "graph",
    srcs = glob(["executable/*.cc"]) + ["interpreter.cc"],
    hdrs = glob(["executable/*.h"]) + ["interpreter.h"],
    deps = [":codegen"],
)
