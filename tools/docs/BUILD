load("//tools/rules:cc.bzl", "tessera_cc_binary")

tessera_cc_binary(
    name = "op_table",
    srcs = ["op_table.cc"],
    optimize = False,
    deps = ["//:tessera"],
)

sh_test(
    name = "docs_test",
    size = "small",
    srcs = ["docs_test.sh"],
    data = [
        ":op_table",
        "//:README.md",
        "//:docs/ops.md",
        "//examples:quickstart.cc",
    ],
)
