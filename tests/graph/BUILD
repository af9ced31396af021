load("//tools/rules:cc.bzl", "tessera_cc_library", "tessera_cc_test")
load("//tools/rules:cuda.bzl", "requires_cuda")

tessera_cc_library(
    name = "fusion_cases",
    srcs = ["fusion_cases.cc"],
    hdrs = ["fusion_cases.h"],
    flavour = "test",
    deps = [
        "//autodiff",
        "//tests/support",
    ],
)

tessera_cc_test(
    name = "graph_test",
    srcs = glob(
        ["*_test.cc"],
        exclude = ["codegen_test.cc"],
    ),
    deps = [":fusion_cases"],
)

# It compiles generated kernels, with NVRTC for a card and with g++ to run them here.
tessera_cc_test(
    name = "codegen_test",
    srcs = [
        "codegen_test.cc",
        "host_card/host_card.cc",
    ],
    hdrs = ["host_card/host_card.h"],
    data = glob(["host_card/*.cuh"]),
    target_compatible_with = requires_cuda(),
    deps = [":fusion_cases"],
)
