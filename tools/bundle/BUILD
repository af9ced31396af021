load("@tessera_test_env//:paths.bzl", "ONNX_NODE_CASES")
load("//tools/rules:cuda.bzl", "requires_cuda")

CONTENTS = [
    "run",
    "//benchmarks:gpu",
    "//benchmarks:real_models",
    "//benchmarks:scripts",
    "//benchmarks:training",
    "//:dist",
    "//embed/python:package",
    "//examples:custom_op",
    "//examples:noisy_neighbor",
    "//examples:fashion_mnist",
    "//examples:main_job",
    "//examples:python/generate_text.py",
    "//examples:python/gpu_slices.py",
    "//examples:serve_models",
    "//examples:thrust_in_slice",
    "//tests/guests:on_card",
    "//tests/onnx:node_cases",
    "//tests/python:on_card",
    "//tests:gpu_tests",
    "//tests/compat:data_parallel_job",
    "//tests/compat:three_tenants",
    "//tests/conformance:allocator_stat_keys.txt",
    "//tests/conformance:cases",
    "//tests/conformance:replay",
]

# Packs the GPU tests and benchmarks for a machine without Bazel.
sh_binary(
    name = "bundle",
    srcs = ["bundle.sh"],
    tags = ["manual"],
)

sh_binary(
    name = "pack",
    srcs = ["pack.sh"],
    args = [ONNX_NODE_CASES] + ["$(rootpaths %s)" % label for label in CONTENTS],
    data = CONTENTS,
    tags = ["manual"],
    target_compatible_with = requires_cuda(),
)
