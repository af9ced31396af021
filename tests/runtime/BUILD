load("//tools/rules:cc.bzl", "tessera_cc_test")

tessera_cc_test(
    name = "runtime_test",
    srcs = glob(["*_test.cc"]),
    data = ["//tests/conformance:allocator_stat_keys.txt"],
)
