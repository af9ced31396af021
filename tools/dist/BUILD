load(":objects.bzl", "own_objects")

package(default_visibility = ["//visibility:public"])

own_objects(
    name = "objects",
    library = "//:tessera",
)

cc_binary(
    name = "libtessera.so",
    srcs = [":objects"],
    additional_linker_inputs = ["exports.lds"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libtessera.so",
        "-Wl,-z,defs,-z,nodelete,-Bsymbolic-functions",
    ],
    linkshared = True,
    deps = ["//:tessera"],
)

exports_files(["pack.sh"])

filegroup(
    name = "files",
    srcs = [
        "NOTICE",
        "tessera.pc",
        "tesseraConfig.cmake",
        "tesseraConfigVersion.cmake",
    ],
)
