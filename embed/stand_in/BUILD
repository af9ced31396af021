load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:cuda.bzl", "if_cuda", "requires_cuda")
load("//tools/rules:layers.bzl", "layer_visibility")

package(default_visibility = layer_visibility("embed"))

genrule(
    name = "list_entry_points",
    srcs = [
        "list_entry_points.sh",
        "@tessera_cuda//:driver_header",
    ],
    outs = ["entry_points.inc"],
    cmd = "$(location list_entry_points.sh) $(location @tessera_cuda//:driver_header) >$@",
    target_compatible_with = requires_cuda(),
)

# The stand-in is loaded into arbitrary programs, so it depends on no library that they might also
# use.
tessera_cc_library(
    name = "handlers",
    srcs = glob(
        ["*.cc"],
        exclude = ["exports.cc"],
    ),
    hdrs = glob(["*.h"]) + [
        "entry_points.inc",
        "interop_entry_points.inc",
    ],
    copts = ["-Wno-deprecated-declarations"],
    target_compatible_with = requires_cuda(),
    deps = [
        "//device:guest_slice",
        "//device/registry:entries",
        "@tessera_cuda//:headers",
    ],
)

tessera_cc_library(
    name = "exports",
    srcs = ["exports.cc"],
    copts = [],
    deps = [":handlers"],
    alwayslink = True,
)

cc_binary(
    name = "libtessera_guest.so",
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libcuda.so.1",
        "-Wl,-z,defs,-z,nodelete",
        "-l:libstdc++.a",
        "-static-libgcc",
    ],
    linkshared = True,
    deps = [":exports"],
)

# Some programs open the driver as libcuda.so. This empty library only links to the stand-in.
genrule(
    name = "alias",
    srcs = [":libtessera_guest.so"],
    outs = ["libcuda.so"],
    cmd = "g++ -shared -nostdlib -Wl,--no-as-needed $< -o $@",
)

filegroup(
    name = "stand_in",
    srcs = if_cuda([
        ":libcuda.so",
        ":libtessera_guest.so",
    ]),
)
