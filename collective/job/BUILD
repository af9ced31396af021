load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:layers.bzl", "layer_visibility")
load("//tools/rules:proto.bzl", "tessera_proto_library")

package(default_visibility = layer_visibility("collective"))

tessera_proto_library(
    name = "wire",
    src = "wire.proto",
)

tessera_cc_library(
    name = "job",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        ":wire",
        "//collective",
    ],
)
