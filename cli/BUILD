load("//tools/rules:cc.bzl", "tessera_cc_binary")

tessera_cc_binary(
    name = "tessera",
    srcs = glob([
        "**/*.cc",
        "**/*.h",
    ]),
    # Optimizing CLI11 alone takes half a minute.
    optimize = False,  # The command only parses and prints.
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
