load("@tessera_env//:prefix.bzl", "PREFIX")
load("//tools/rules:cuda.bzl", "if_cuda")

exports_files([
    ".ci/run",
    ".clang-tidy",
    "environment.yml",
    "pyproject.toml",
    "tools/env.sh",
    "tools/environments/lint.yml",
    "tools/environments/plugin.txt",
    "tools/environments/python.yml",
    "tools/environments/python311.yml",
    "tools/environments/test.yml",
])

filegroup(
    name = "manual",
    srcs = ["README.md"] + glob(["docs/*.md"]),
    visibility = ["//tests:__subpackages__"],
)

# Its users see the public headers and no others.
cc_library(
    name = "tessera",
    data = ["//embed/stand_in"],
    implementation_deps = [
        "//autodiff",
        "//collective",
        "//collective/job",
        "//embed/capi",
        "//io",
        "//io/onnx",
        "//train",
    ],
    linkstatic = True,
    visibility = ["//visibility:public"],
    deps = ["//include:all"],
)

PACKAGED = [
    "//cli:tessera",
    "//tools/dist:libtessera.so",
    "LICENSE",
    "//third_party/onednn:libraries",
    "//include:files",
]

genrule(
    name = "dist",
    srcs = PACKAGED + [
        "//embed/stand_in",
        "//tools/dist:files",
        "//tools/dist:pack.sh",
    ],
    outs = ["tessera.tar.gz"],
    cmd = "$(location //tools/dist:pack.sh) $@ '%s' " % PREFIX + " ".join(["$(locations %s)" % label for label in PACKAGED]) + if_cuda(" $(locations //embed/stand_in)", ""),
    visibility = ["//visibility:public"],
)
