load("//tools/rules:cc.bzl", "tessera_cc_binary", "tessera_cc_library")
load("//tools/rules:cuda.bzl", "cuda_library", "if_cuda", "requires_cuda")

package(default_visibility = ["//visibility:public"])

exports_files(glob(["python/*.py"]) + ["main_job.c"])

tessera_cc_binary(
    name = "noisy_neighbor",
    srcs = ["noisy_neighbor.cc"],
    deps = ["//:tessera"],
)

tessera_cc_binary(
    name = "serve_models",
    srcs = ["serve_models.cc"],
    optimize = False,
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

tessera_cc_library(
    name = "fashion_models",
    hdrs = ["fashion_models.h"],
    deps = ["//:tessera"],
)

tessera_cc_binary(
    name = "fashion_mnist",
    srcs = ["fashion_mnist.cc"],
    optimize = False,
    deps = [
        ":fashion_models",
        "@tessera_env//:cli11",
    ],
)

cc_binary(
    name = "main_job",
    srcs = ["main_job.c"],
    copts = [
        "-std=c11",
        "-Wextra",
    ],
    deps = ["//:tessera"],
)

cc_library(
    name = "running_sum",
    hdrs = ["running_sum.h"],
    includes = ["."],
)

cuda_library(
    name = "running_sum_cuda",
    srcs = ["running_sum.cu"],
    deps = [":running_sum"],
)

tessera_cc_binary(
    name = "thrust_in_slice",
    srcs = ["thrust_in_slice.cc"],
    optimize = False,
    target_compatible_with = requires_cuda(),
    deps = [
        ":running_sum_cuda",
        "//:tessera",
        "@tessera_env//:dlpack",
    ],
)

# The example checks its own result.
sh_test(
    name = "custom_op_test",
    size = "small",
    srcs = [":custom_op"],
    env = {"TESSERA_EMULATE_GPUS": "16GiB"},
)
