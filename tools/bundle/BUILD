load("//tools/rules:cuda.bzl", "requires_cuda")

CONTENTS = [
    "run",
    "//benchmarks:gpu",
    "//benchmarks:scripts",
    "//cli:tessera",
    "//examples:custom_op",
    "//examples:noisy_neighbor",
    "//ops/cpu:libtessera_blas.so",
    "//tests:gpu_tests",
    "//tests/conformance:allocator_stat_keys.txt",
    "//tests/conformance:cases",
    "//tests/conformance:replay",
]

# Packs the GPU tests and benchmarks for a machine without Bazel.
sh_binary(
    name = "bundle",
    srcs = ["pack.sh"],
    args = ["$(rootpaths %s)" % label for label in CONTENTS],
    data = CONTENTS,
    tags = ["manual"],
    target_compatible_with = requires_cuda(),
)
