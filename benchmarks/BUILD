load("//tools/rules:cc.bzl", "tessera_cc_binary")
load("//tools/rules:cuda.bzl", "cuda_library", "requires_cuda")

package(default_visibility = ["//tools:__subpackages__"])

filegroup(
    name = "scripts",
    srcs = glob([
        "*.py",
        "peers/*",
    ]) + ["timing.h"],
)

tessera_cc_binary(
    name = "cpu",
    srcs = ["cpu.cc"],
    deps = [
        "//:tessera",
        "@tessera_test_env//:benchmark",
    ],
)

tessera_cc_binary(
    name = "first_op",
    srcs = ["first_op.cc"],
    deps = ["//:tessera"],
)

cuda_library(
    name = "floors",
    srcs = ["floors.cu"],
    hdrs = ["floors.h"],
)

tessera_cc_binary(
    name = "gpu",
    srcs = glob(["gpu*.cc"]) + [
        "gpu.h",
        "timing.h",
    ],
    target_compatible_with = requires_cuda(),
    deps = [
        ":floors",
        "//:tessera",
        "//runtime",
    ],
)

tessera_cc_binary(
    name = "real_models",
    srcs = [
        "real_models.cc",
        "timing.h",
    ],
    deps = ["//:tessera"],
)

tessera_cc_binary(
    name = "processes",
    srcs = [
        "processes.cc",
        "timing.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = ["//:tessera"],
)

tessera_cc_binary(
    name = "training",
    srcs = [
        "timing.h",
        "training.cc",
    ],
    deps = ["//examples:fashion_models"],
)

tessera_cc_binary(
    name = "scaling",
    srcs = [
        "scaling.cc",
        "timing.h",
    ],
    optimize = False,
    deps = [
        "//:tessera",
        "//tests/onnx:builder",
    ],
)
