load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:proto.bzl", "tessera_proto_library")

package(default_visibility = ["//config:__pkg__"])

[tessera_proto_library(
    name = name,
    src = name + ".proto",
) for name in [
    "config",
    "machine",
    "tf_config",
]]

tessera_cc_library(
    name = "reader",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = ["@tessera_env//:json"],
    deps = [
        "//base",
        "@tessera_env//:protobuf",
    ],
)
