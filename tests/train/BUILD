load("//tools/rules:cc.bzl", "tessera_cc_binary", "tessera_cc_library", "tessera_cc_test")
load("//tools/rules:python.bzl", "python_test")

tessera_cc_library(
    name = "toy",
    hdrs = ["toy.h"],
    flavour = "test",
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support"],
)

tessera_cc_test(
    name = "train_test",
    srcs = glob(["*_test.cc"]),
    data = ["format_1.safetensors"],
    # A replay locks each of its variables, and ThreadSanitizer tracks at most 64 locks at once.
    env = {"TSAN_OPTIONS": "detect_deadlocks=0"},
    deps = [
        ":toy",
        "@tessera_env//:zlib",
    ],
)

tessera_cc_binary(
    name = "rewrite",
    srcs = ["rewrite.cc"],
    optimize = False,
    deps = ["//:tessera"],
)

python_test(
    name = "peers_test",
    data = [
        "format_1.safetensors",
        ":rewrite",
    ],
)

python_test(
    name = "fashion_test",
    data = ["//examples:fashion_mnist"],
)
