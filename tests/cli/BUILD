load("//tools/rules:cc.bzl", "tessera_cc_test")

tessera_cc_test(
    name = "cli_test",
    srcs = glob(["*_test.cc"]),
    data = ["//cli:tessera"],
    deps = ["@tessera_env//:json"],
)

sh_test(
    name = "namespaces_test",
    srcs = ["namespaces_test.sh"],
    data = [
        "//benchmarks:processes",
        "//cli:tessera",
    ],
    tags = ["no-sandbox"],  # The sandbox forbids mounting /sys.
)
