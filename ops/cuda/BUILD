load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:cuda.bzl", "cuda_library", "requires_cuda")

package(default_visibility = ["//ops:__pkg__"])

# A library for each kernel file, with only the headers that it needs: nvcc is slow.
KERNELS = {
    "combine": ["combine"],
    "copy": ["indexed"],
    "indexed": [
        "indexed",
        "matmul",
    ],
    "map_arithmetic": ["elementwise"],
    "map_logic": ["elementwise"],
    "map_unary": ["elementwise"],
    "reduce": ["reduction"],
    "rows": [
        "indexed",
        "reduction",
    ],
    "scatter": ["indexed"],
    "training": ["training"],
}

[cuda_library(
    name = name,
    srcs = [name + ".cu"],
    hdrs = [
        "launch.cuh",
        "map.cuh" if name.startswith("map") else "group_reduce.cuh",
    ],
    deps = [":declarations"] + ["//ops/kernels:" + header for header in headers],
) for name, headers in KERNELS.items()]

tessera_cc_library(
    name = "declarations",
    hdrs = ["plain_product.h"],
    deps = [
        "//base:exit_guard",
        "//ops/kernels:entry_points",
        "//ops/kernels:matmul",
    ],
)

tessera_cc_library(
    name = "cuda",
    srcs = glob(["*.cc"]),
    target_compatible_with = requires_cuda(),
    deps = KERNELS.keys() + ["//base"],
)
