load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:cuda.bzl", "if_cuda")
load("//tools/rules:layers.bzl", "layer_visibility")

package(default_visibility = layer_visibility("device"))

exports_files(glob(["*.h"]))

tessera_cc_library(
    name = "stream",
    hdrs = ["stream.h"],
    deps = ["@tessera_env//:absl"],
)

tessera_cc_library(
    name = "device",
    srcs = glob(
        ["**/*.cc"],
        exclude = ["cuda/*"],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = [
            "cuda/*",
            "stream.h",
        ],
    ),
    implementation_deps = ["@tessera_env//:nvml_headers"],
    deps = [
        ":stream",
        "//base",
        "//config",
    ],
)

tessera_cc_library(
    name = "cuda",
    srcs = if_cuda(
        glob(
            ["cuda/*.cc"],
            exclude = ["cuda/absent.cc"],
        ),
        ["cuda/absent.cc"],
    ),
    hdrs = glob(["cuda/*.h"]),
    implementation_deps = if_cuda(["@tessera_cuda//:headers"]),
    deps = [":device"],
)
