load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:layers.bzl", "layer_visibility")

package(default_visibility = layer_visibility("collective"))

exports_files(glob(["*.h"]))

tessera_cc_library(
    name = "collective",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = ["//ops/kernels:entry_points"],
    deps = ["//ops"],
)
