# Every test that can use a card, in one program for the GPU bundle.
cc_binary(
    name = "gpu_tests",
    tags = ["manual"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//tests/autodiff:autodiff_test_cases",
        "//tests/collective:collective_test_cases",
        "//tests/embed:embed_test_cases",
        "//tests/graph:graph_test_cases",
        "//tests/onnx:onnx_test_cases",
        "//tests/ops:ops_test_cases",
        "//tests/runtime:runtime_test_cases",
        "//tests/stress:stress_test_cases",
        "//tests/train:train_test_cases",
    ],
)
