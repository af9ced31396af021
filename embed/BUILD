load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:layers.bzl", "layer_visibility")

package(default_visibility = layer_visibility("embed"))

exports_files(glob(["*.h"]))

tessera_cc_library(
    name = "embed",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//device:cuda",
        "@tessera_env//:dlpack",
    ],
    deps = ["//runtime"],
)
