load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:layers.bzl", "layer_visibility")

package(default_visibility = layer_visibility("runtime"))

exports_files(glob(["*.h"]))

# All that a kernel sees. Kernels are slow to compile, so this stays small.
KERNEL_HEADERS = [
    "attrs.h",
    "dtype.h",
    "half.h",
    "kernel.h",
    "shape.h",
]

tessera_cc_library(
    name = "kernel",
    hdrs = KERNEL_HEADERS,
    deps = ["//device:stream"],
)

tessera_cc_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = KERNEL_HEADERS,
    ),
    implementation_deps = [
        "//device:cuda",
        "@tessera_env//:json",
    ],
    deps = [
        ":kernel",
        "//device",
    ],
)
