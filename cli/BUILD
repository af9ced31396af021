load("//tools/rules:cc.bzl", "tessera_cc_binary")

tessera_cc_binary(
    name = "tessera",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    visibility = ["//visibility:public"],
    deps = [
        "//:tessera",
        "//runtime",
        "@tessera_env//:cli11",
        "@tessera_env//:json",
    ],
)
