load("//tools/rules:cc.bzl", "tessera_cc_test")

tessera_cc_test(
    name = "collective_test",
    srcs = glob(["*_test.cc"]),
)
