load("//tools/rules:cuda.bzl", "if_cuda")
load("//tools/rules:python.bzl", "python_test")

python_test(
    name = "docs_test",
    size = "medium",
    args = [
        "$(rootpath @tessera_test_env//:bin/pkgconf)",
        "$(rootpath @tessera_test_plugin//:xla_cpu_pjrt.so)",
    ],
    data = [
        "//:.ci/run",
        "//:dist",
        "//:manual",
        "//cli:tessera",
        "//examples:fashion_mnist",
        "//tools/docs:onnx_table",
        "//tools/docs:op_table",
        "@tessera_test_env//:bin/pkgconf",
        "@tessera_test_plugin//:xla_cpu_pjrt.so",
    ] + if_cuda([
        "//tests/fake_driver:libcuda.so.1",
        "//tests/fake_driver:libnvidia-ml.so.1",
        "//tests/fake_driver:nvidia-cuda-mps-control",
    ]),
    # A plug-in may look for a cloud's metadata service.
    tags = ["block-network"],
)
