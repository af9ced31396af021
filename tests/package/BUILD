load("//tools/rules:cc.bzl", "tessera_cc_binary")

# The tests build it outside Bazel. This lets the linters see it.
tessera_cc_binary(
    name = "app",
    srcs = ["app.cc"],
    optimize = False,
    deps = ["//:tessera"],
)

sh_test(
    name = "package_test",
    srcs = ["package_test.sh"],
    args = [
        "$(rootpath @tessera_env//:bin/cmake)",
        "$(rootpath @tessera_env//:bin/pkgconf)",
    ],
    data = [
        "CMakeLists.txt",
        "app.cc",
        "//:dist",
        "//capi:symbols.txt",
        "//examples:main_job.c",
        "@tessera_env//:bin/cmake",
        "@tessera_env//:bin/pkgconf",
    ],
    tags = ["unsanitized"],
)
