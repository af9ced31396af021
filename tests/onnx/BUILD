load("@tessera_test_env//:paths.bzl", "ONNX_NODE_CASES")
load("//tools/rules:cc.bzl", "tessera_cc_binary", "tessera_cc_library", "tessera_cc_test")
load("//tools/rules:python.bzl", "python_test")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

tessera_cc_library(
    name = "builder",
    hdrs = ["builder.h"],
    visibility = [
        "//benchmarks:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//:tessera",
        "//io/onnx:format",
    ],
)

tessera_cc_test(
    name = "onnx_test",
    srcs = ["model_test.cc"],
    deps = [":builder"],
)

tessera_cc_binary(
    name = "node_cases",
    srcs = ["node_cases.cc"],
    optimize = False,
    deps = [
        "//:tessera",
        "//io/onnx",
        "//io/onnx:format",
    ],
)

[sh_test(
    name = "node_cases_%s_test" % name,
    srcs = [":node_cases"],
    args = [
        device,
        ONNX_NODE_CASES,
    ],
    env = {"TESSERA_EMULATE_GPUS": "1GiB"},
    tags = tags,
) for name, device, tags in [
    ("cpu", "CPU:0", []),
    (
        "emulated",
        "GPU:0",
        ["unsanitized"],
    ),
]]

python_test(
    name = "files_test",
    size = "medium",
    data = ["//cli:tessera"],
)
