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
    ],
    data = glob(["test_*.py"]) + [
        "//:manual",
        "//embed/python:wheel",
        "//tests/conformance:cases",
        "@tessera_python//:bin/python",
    ] + if_cuda([
        "//tests/fake_driver:libcuda.so.1",
        "//tests/fake_driver:libnvidia-ml.so.1",
    ]),
)
