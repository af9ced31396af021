load("//tools/rules:cc.bzl", "tessera_cc_test")

tessera_cc_test(
    name = "config_test",
    srcs = glob(["*_test.cc"]),
    deps = ["//config"],
)
