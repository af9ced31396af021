load("//tools/rules:cc.bzl", "tessera_cc_test")

tessera_cc_test(
    name = "embed_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        "@tessera_env//:dlpack",
        "@tessera_env//:json",
    ],
)
