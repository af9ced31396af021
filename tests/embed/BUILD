load("//tools/rules:cc.bzl", "tessera_cc_test")
load("//tools/rules:python.bzl", "python_test")

exports_files(glob(["*.py"]))

tessera_cc_test(
    name = "embed_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        "@tessera_env//:dlpack",
        "@tessera_env//:json",
    ],
)

python_test(
    name = "interchange_test",
    args = [
        "$(rootpath //tools/dist:libtessera.so)",
        "numpy",
    ],
    data = [
        "//examples:tessera_ctypes.py",
        "//tools/dist:libtessera.so",
    ],
)
