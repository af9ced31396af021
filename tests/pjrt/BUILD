load("@tessera_test_env//:paths.bzl", "ONNX_NODE_CASES")
load("//tools/rules:cc.bzl", "tessera_cc_test")

PLUGIN = "@tessera_test_plugin//:xla_cpu_pjrt.so"

ENVIRONMENT = {
    "TESSERA_TEST_PLUGIN": "$(rootpath %s)" % PLUGIN,
    "TPU_SKIP_MDS_QUERY": "1",
}

# A plug-in may look for a cloud's metadata service. Where Bazel can make namespaces, this gives a
# test an empty network.
OFFLINE = ["block-network"]

cc_binary(
    name = "watched_plugin.so",
    srcs = ["watched_plugin.cc"],
    linkshared = True,
    deps = ["//third_party/pjrt"],
)

tessera_cc_test(
    name = "pjrt_test",
    srcs = glob(["*_test.cc"]),
    hdrs = ["watched.h"],
    data = [
        PLUGIN,
        ":watched_plugin.so",
        "//cli:tessera",
    ],
    env = ENVIRONMENT | {
        # The plug-in is not instrumented, and a client is never destroyed.
        "ASAN_OPTIONS": "detect_leaks=0:detect_container_overflow=0",
    },
    tags = OFFLINE,
    deps = [
        "//device:pjrt",
        "//tests/train:toy",
        "@tessera_env//:json",
    ],
)

# The plug-in compiles each op for each shape, and does so four times as fast with these flags. The
# other tests here keep its defaults.
QUICK_COMPILATION = [
    "--xla_backend_optimization_level=0",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_cpu_use_fusion_emitters=false",
    "--xla_llvm_disable_expensive_passes=true",
]

# The other folders' suites that can run on a plug-in.
cc_test(
    name = "suites_test",
    size = "large",
    args = ["--gtest_filter=*/Plugin"],
    data = [PLUGIN],
    env = ENVIRONMENT | {"XLA_FLAGS": " ".join(QUICK_COMPILATION)},
    shard_count = 2,
    tags = OFFLINE + ["unsanitized"],
    deps = [
        "//tests/autodiff:autodiff_test_cases",
        "//tests/onnx:onnx_test_cases",
        "//tests/ops:ops_test_cases",
    ],
)

[sh_test(
    name = name,
    srcs = ["//tests/conformance:replay"],
    args = ["--plugin=XLA_GPU=$(rootpath %s)" % PLUGIN] + arguments,
    data = [
        PLUGIN,
        "//tests/conformance:cases",
    ],
    env = ENVIRONMENT,
    tags = OFFLINE + ["unsanitized"],
) for name, arguments in {
    "captured_inputs_test": [
        "--captured",
        "tests/conformance/ops.jsonl",
    ],
    "conformance_test": [
        "tests/conformance/collectives.jsonl",
        "tests/conformance/gradients.jsonl",
        "tests/conformance/ops.jsonl",
    ],
}.items()]

# It compiles some thousands of programs, which takes minutes.
sh_test(
    name = "node_cases_test",
    size = "large",
    srcs = ["node_cases_test.sh"],
    args = [
        "$(rootpath //tests/onnx:node_cases)",
        ONNX_NODE_CASES,
    ],
    data = [
        PLUGIN,
        "//tests/onnx:node_cases",
    ],
    env = ENVIRONMENT,
    tags = OFFLINE + ["manual"],
)

sh_test(
    name = "header_test",
    size = "small",
    srcs = ["header_test.sh"],
    args = [
        "$(rootpath //third_party/pjrt:pjrt_c_api.h)",
        "$(rootpath @tessera_test_plugin//:pjrt_c_api.h)",
    ],
    data = [
        "//third_party/pjrt:pjrt_c_api.h",
        "@tessera_test_plugin//:pjrt_c_api.h",
    ],
    tags = ["unsanitized"],
)
