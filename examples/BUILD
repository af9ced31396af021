load("//tools/rules:cc.bzl", "tessera_cc_binary")
load("//tools/rules:cuda.bzl", "cuda_library", "if_cuda")

package(default_visibility = ["//visibility:public"])

exports_files(["quickstart.cc"])

tessera_cc_binary(
    name = "quickstart",
    srcs = ["quickstart.cc"],
    deps = ["//:tessera"],
)

tessera_cc_binary(
    name = "noisy_neighbor",
    srcs = ["noisy_neighbor.cc"],
    deps = ["//:tessera"],
)

tessera_cc_binary(
    name = "custom_op",
    srcs = ["custom_op.cc"],
    local_defines = if_cuda(["WITH_CUDA"]),
    deps = [
        ":softplus",
        "//:tessera",
    ] + if_cuda([":softplus_cuda"]),
)

cc_library(
    name = "softplus",
    hdrs = ["softplus.h"],
    includes = ["."],
)

cuda_library(
    name = "softplus_cuda",
    srcs = ["softplus.cu"],
    deps = [
        ":softplus",
        "//:tessera",
    ],
)

# Each example checks its own result.
[sh_test(
    name = name + "_test",
    size = "small",
    srcs = [":" + name],
    env = {"TESSERA_EMULATE_GPUS": "16GiB"},
) for name in [
    "custom_op",
    "quickstart",
]]
