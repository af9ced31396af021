load("//tools/rules:cc.bzl", "tessera_cc_binary")

package(default_visibility = ["//tools:__subpackages__"])

# The test builds these against the package. The targets are for the linters and the GPU bundle.
[tessera_cc_binary(
    name = name,
    srcs = [name + ".cc"],
    optimize = False,
    deps = ["//:tessera"],
) for name in [
    "data_parallel_job",
    "multi_gpu_unit_test",
    "own_conv2d",
    "serve_three_models",
    "stored_files",
    "three_tenants",
]]

# These run with the wheel.
filegroup(
    name = "python_programs",
    srcs = glob(["*.py"]) + ["two_programs.sh"],
    visibility = ["//tests/python:__pkg__"],
)

sh_test(
    name = "compat_test",
    srcs = ["compat_test.sh"],
    args = ["$(rootpath @tessera_test_env//:bin/pkgconf)"],
    data = glob([
        "*.c",
        "*.cc",
        "*.py",
        "release_*/**",
    ]) + [
        "SHA256SUMS",
        "two_programs.sh",
        "//:dist",
        "@tessera_test_env//:bin/pkgconf",
    ],
    tags = ["unsanitized"],
)
