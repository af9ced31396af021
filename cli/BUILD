load("//tools/rules:cc.bzl", "tessera_cc_binary")

tessera_cc_binary(
    name = "tessera",
    srcs = glob([
        "**/*.cc",
        "**/*.h",
    ]),
    optimize = False,  # It only parses and prints. Optimizing CLI11 alone takes half a minute.
    visibility = ["//visibility:public"],
    deps = [
        "//:tessera",
        "//collective",
        "//device:cuda",
        "//device/registry",
        "//graph:codegen",
        "//runtime",
        "@tessera_env//:cli11",
        "@tessera_env//:json",
    ],
)
