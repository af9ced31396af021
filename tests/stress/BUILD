load("//tools/rules:cc.bzl", "tessera_cc_test")

tessera_cc_test(
    name = "stress_test",
    srcs = glob(["*_test.cc"]),
    hdrs = ["heap.h"],
    # A replay locks each of its variables, and ThreadSanitizer tracks at most 64 locks at once.
    env = {"TSAN_OPTIONS": "detect_deadlocks=0"},
    deps = [
        "//tests/onnx:builder",
        "//tests/train:toy",
    ],
)
