load("//tools/rules:cuda.bzl", "if_cuda")
load("//tools/rules:python.bzl", "python_test")

# These run on a card, from the GPU bundle.
filegroup(
    name = "on_card",
    srcs = glob(["on_card/*.py"]) + ["beside.py"],
    visibility = ["//tools:__subpackages__"],
)

python_test(
    name = "installed_test",
    size = "medium",
    args = [
        "$(rootpath //embed/python:wheel)",
        "$(rootpath @tessera_python//:bin/python)",
        "$(rootpath @tessera_test_plugin//:xla_cpu_pjrt.so)",
    ],
    data = glob(["test_*.py"]) + [
        "//:manual",
        "//embed/python:wheel",
        "//tests/compat:python_programs",
        "//tests/conformance:cases",
        "@tessera_python//:bin/python",
        "@tessera_test_plugin//:xla_cpu_pjrt.so",
    ] + if_cuda([
        "//tests/fake_driver:libcuda.so.1",
        "//tests/fake_driver:libnvidia-ml.so.1",
        "//tests/fake_driver:nvidia-cuda-mps-control",
    ]),
    # A plug-in may look for a cloud's metadata service.
    tags = ["block-network"],
)
