load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:cuda.bzl", "if_cuda")
load("//tools/rules:layers.bzl", "layer_visibility")

package(default_visibility = layer_visibility("device"))

# The stand-in for the driver shares this, and may depend on nothing else here.
tessera_cc_library(
    name = "guest_slice",
    hdrs = ["guest/guest_slice.h"],
    copts = [],
)

OWN_TARGETS = [
    "cuda/*",
    "pjrt/*",
    "stablehlo/*",
]

tessera_cc_library(
    name = "device",
    srcs = glob(
        ["**/*.cc"],
        exclude = OWN_TARGETS,
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = OWN_TARGETS + ["guest/guest_slice.h"],
    ),
    implementation_deps = ["@tessera_env//:nvml_headers"],
    deps = [
        ":guest_slice",
        "//base",
        "//config",
        "//include:device",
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
    implementation_deps = if_cuda([
        "//device/registry:entries",
        "@tessera_cuda//:headers",
    ]),
    deps = [":device"],
)

tessera_cc_library(
    name = "stablehlo",
    srcs = glob(["stablehlo/*.cc"]),
    hdrs = glob(["stablehlo/*.h"]),
    deps = [":device"],
)

tessera_cc_library(
    name = "pjrt",
    srcs = glob(["pjrt/*.cc"]),
    hdrs = glob(["pjrt/*.h"]),
    deps = [
        ":stablehlo",
        "//third_party/pjrt",
    ],
)
