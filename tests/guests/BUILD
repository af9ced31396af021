load("//tools/rules:cc.bzl", "tessera_cc_library", "tessera_cc_test")
load("//tools/rules:cuda.bzl", "requires_cuda")

FAKE_DRIVER = [
    "//tests/fake_driver:libcuda.so.1",
    "//tests/fake_driver:libnvidia-ml.so.1",
]

# These run on a card, from the GPU bundle.
filegroup(
    name = "on_card",
    srcs = glob(["on_card/*"]),
    visibility = ["//tools:__subpackages__"],
)

tessera_cc_library(
    name = "commands",
    srcs = ["commands.cc"],
    hdrs = ["commands.h"],
    flavour = "test",
    deps = [
        "//tests/support",
        "@tessera_env//:json",
    ],
)

tessera_cc_test(
    name = "registry_test",
    srcs = ["registry_test.cc"],
    data = ["//cli:tessera"],
    deps = [
        ":commands",
        "//device/registry",
    ],
)

# It sees cuda.h as the driver does, so it cannot be compiled with the tests that see it as apps do.
tessera_cc_test(
    name = "coverage_test",
    size = "small",
    srcs = ["coverage_test.cc"],
    data = ["@tessera_cuda//:driver_header"],
    env = {"CUDA_HEADER": "$(rootpath @tessera_cuda//:driver_header)"},
    target_compatible_with = requires_cuda(),
    deps = ["//embed/stand_in:handlers"],
)

tessera_cc_test(
    name = "stand_in_test",
    srcs = [
        "run_test.cc",
        "scope_test.cc",
    ],
    hdrs = ["guest.h"],
    data = FAKE_DRIVER + [
        "//cli:tessera",
        "//tests/fake_driver:nvidia-cuda-mps-control",
    ],
    env = {"LD_LIBRARY_PATH": "tests/fake_driver"},
    target_compatible_with = requires_cuda(),
    deps = [
        ":commands",
        "//tests/fake_driver:machine",
        "@tessera_cuda//:headers",
    ],
)
