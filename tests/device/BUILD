load("//tools/rules:cc.bzl", "tessera_cc_test")

tessera_cc_test(
    name = "device_test",
    srcs = glob(["*_test.cc"]),
    data = [":libfake_nvml.so"],
    deps = ["//device"],
)

cc_binary(
    name = "libfake_nvml.so",
    srcs = ["fake_nvml.cc"],
    linkshared = True,
    deps = ["@tessera_env//:nvml_headers"],
)
