load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:layers.bzl", "layer_visibility")

package(default_visibility = layer_visibility("runtime"))

# A tensor's fields. Other code asks tensor/tensor_state.h.
tessera_cc_library(
    name = "tensor_impl",
    hdrs = ["tensor/tensor_impl.h"],
    visibility = ["//ops:__pkg__"],
)

tessera_cc_library(
    name = "runtime",
    srcs = glob(
        ["**/*.cc"],
        exclude = ["context/context_environment.cc"],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = ["tensor/tensor_impl.h"],
    ),
    implementation_deps = [
        ":tensor_impl",
        "//device:cuda",
        "//device:pjrt",
        "//device/registry",
        "@tessera_env//:json",
    ],
    optional_srcs = ["context/context_environment.cc"],  # It reads config files.
    deps = [
        "//device",
        "//include:runtime",
    ],
)
